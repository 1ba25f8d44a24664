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
