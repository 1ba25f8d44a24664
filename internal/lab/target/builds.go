package target

import (
	"debug/elf"
	"fmt"
	"path/filepath"
)

// architectures are by the name that uname gives.
var architectures = map[string]struct {
	folder  string
	machine elf.Machine
}{"x86_64": {"amd64", elf.EM_X86_64}, "aarch64": {"arm64", elf.EM_AARCH64}}

// BuildFor returns the program if it runs on the architecture, or else its namesake in that
// architecture's folder beside it.
func BuildFor(uname, program string) (string, error) {
	architecture, ok := architectures[uname]
	if !ok {
		return "", fmt.Errorf("it is a machine of the kind %q, and only x86_64 and aarch64 are served", uname)
	}
	foreign := filepath.Join(filepath.Dir(program), architecture.folder, filepath.Base(program))
	for _, path := range []string{program, foreign} {
		if file, err := elf.Open(path); err == nil && file.Close() == nil && file.Machine == architecture.machine {
			return path, nil
		}
	}
	return "",
		fmt.Errorf("it is an %[1]s machine, and there is no build for %[1]s at %[2]s; `make arm64` and `make dist` "+
			"build them", architecture.folder, foreign)
}
