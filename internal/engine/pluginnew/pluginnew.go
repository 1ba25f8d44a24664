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
)

//go:embed template
var templates embed.FS

// A Plugin is one that is yet to be written.
type Plugin struct {
	Name string
	// Binary is the module's path too, so that a bare `go build` gives it that name.
	Binary string
}

// Write fills dir, which must be empty or absent. If it fails, it takes back the files that it wrote.
func (p Plugin) Write(dir string, source *Source) error {
	files, err := p.render(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s is not empty; give --dir a new or empty folder", dir))
	}
	return createAll(dir, files)
}

func (p Plugin) render(source *Source) (map[string][]byte, error) {
	goMod, err := source.goMod(p.Binary)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"go.mod": goMod, "go.sum": source.sums,
		".gitignore": fmt.Appendf(nil, "/%s\n/out/\n", p.Binary)}
	for _, each := range template.Must(template.ParseFS(templates, "template/*")).Templates() {
		var text bytes.Buffer
		if err := each.Execute(&text, p); err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(each.Name(), ".tmpl")] = text.Bytes()
	}
	return files, nil
}

// createAll overwrites nothing, not even a file that has appeared since dir was found empty.
func createAll(dir string, files map[string][]byte) error {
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

// A Source is a copy of rdmacheck's module. No proxy has one, so a plugin is built against this.
type Source struct {
	Dir    string
	module *modfile.File
	sums   []byte
}

// FindSource looks where an install has it, and then where a checkout does, given the folder of the program.
func FindSource(programDir string) (*Source, error) {
	installed, checkout := filepath.Join(programDir, "src"), filepath.Dir(programDir)
	for _, dir := range []string{installed, checkout} {
		text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if err == nil && modfile.ModulePath(text) == harnessModule {
			return readSource(dir, text)
		}
	}
	return nil, fmt.Errorf("a plugin is built against rdmacheck's source, which is neither in %s nor in %s; "+
		"use an installed rdmacheck, or the one in a checkout's bin/", installed, checkout)
}

func readSource(dir string, goMod []byte) (s *Source, err error) {
	s = &Source{}
	if s.Dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if s.module, err = modfile.Parse(filepath.Join(dir, "go.mod"), goMod, nil); err != nil {
		return nil, err
	}
	s.sums, err = os.ReadFile(filepath.Join(dir, "go.sum"))
	return s, err
}

// goMod repeats all of the source's requirements, so that nothing is left for `go mod tidy` to add,
// whichever of its packages the module comes to import.
func (s *Source) goMod(modulePath string) ([]byte, error) {
	file, err := modfile.Parse("go.mod",
		fmt.Appendf(nil, "module %s\n\ngo %s\n\nrequire %s v0.0.0\n\nreplace %[3]s => %s\n",
			modulePath, s.module.Go.Version, harnessModule, modfile.AutoQuote(s.Dir)), nil)
	if err != nil {
		return nil, err
	}
	required := []*modfile.Require{{Mod: file.Require[0].Mod}}
	for _, each := range s.module.Require {
		required = append(required, &modfile.Require{Mod: each.Mod, Indirect: true})
	}
	file.SetRequireSeparateIndirect(required)
	file.Cleanup()
	return file.Format()
}
