// Package pluginnew is `rdmacheck plugin new`: it writes the Go module of a new plugin.
package pluginnew

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"golang.org/x/mod/modfile"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

//go:embed template
var templates embed.FS

// A Plugin is one that is yet to be written.
type Plugin struct {
	Name string
	// Binary is the module's path too, so that a bare `go build` gives it that name.
	Binary string
}

// Write fills dir, which must be empty or absent, with a module that builds against source. If it fails, it takes back
// the files that it wrote.
func (p Plugin) Write(dir, source string) error {
	files, err := p.render(source)
	if err != nil {
		return err
	}
	return usage.Wrap("", createAll(dir, files))
}

func (p Plugin) render(source string) (map[string][]byte, error) {
	module, err := p.goMod(source)
	sums, unread := os.ReadFile(filepath.Join(source, "go.sum"))
	files := map[string][]byte{"go.mod": module, "go.sum": sums, ".gitignore": []byte("/" + p.Binary + "\n/out/\n")}
	for _, each := range template.Must(template.ParseFS(templates, "template/*")).Templates() {
		var text bytes.Buffer
		err = cmp.Or(err, each.Execute(&text, p))
		files[strings.TrimSuffix(each.Name(), ".tmpl")] = text.Bytes()
	}
	return files, cmp.Or(err, unread)
}

// createAll overwrites nothing, not even a file that has appeared since dir was found empty.
func createAll(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s is not empty; give --dir a new or empty folder", dir))
	}
	var created []string
	for name, text := range files {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			created = append(created, file.Name())
			_, err = file.Write(text)
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			for _, path := range created {
				os.Remove(path)
			}
			return err
		}
	}
	return nil
}

const harnessModule = "github.com/rdmacheck/rdmacheck"

// FindSource gives a copy of rdmacheck's module. No proxy has one, so a plugin is built against this.
// It looks where an install has it, and then where a checkout does, given the folder of the program.
func FindSource(programDir string) (string, error) {
	installed, checkout := filepath.Join(programDir, "src"), filepath.Dir(programDir)
	for _, dir := range []string{installed, checkout} {
		text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if err == nil && modfile.ModulePath(text) == harnessModule {
			return filepath.EvalSymlinks(dir)
		}
	}
	return "", fmt.Errorf("a plugin is built against rdmacheck's source, which is neither in %s nor in %s; "+
		"use an installed rdmacheck, or the one in a checkout's bin/", installed, checkout)
}

// goMod repeats all of the source's requirements, so that nothing is left for `go mod tidy` to add,
// whichever of its packages the module comes to import.
func (p Plugin) goMod(source string) ([]byte, error) {
	path := filepath.Join(source, "go.mod")
	text, unread := os.ReadFile(path)
	harness, err := modfile.Parse(path, text, nil)
	if err := cmp.Or(unread, err); err != nil {
		return nil, err
	}
	const head = "module %s\n\ngo %s\n\nrequire %s v0.0.0\n\nreplace %[3]s => %s\n"
	file, err := modfile.Parse("go.mod",
		fmt.Appendf(nil, head, p.Binary, harness.Go.Version, harnessModule, modfile.AutoQuote(source)), nil)
	if err != nil {
		return nil, err
	}
	required := []*modfile.Require{{Mod: file.Require[0].Mod}}
	for _, each := range harness.Require {
		required = append(required, &modfile.Require{Mod: each.Mod, Indirect: true})
	}
	file.SetRequireSeparateIndirect(required)
	file.Cleanup()
	return file.Format()
}
