package pluginnew

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"
)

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
