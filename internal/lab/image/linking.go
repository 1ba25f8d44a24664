package image

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/debian"
)

// A linker finds a program's libraries. The zero one does as this machine does.
type linker struct {
	// dirs are searched first.
	dirs []string
	// glibc is the root of one that stands in for this machine's, if the libraries need a newer.
	glibc string
}

// systemLoader is what programs for x86-64 name as their interpreter.
const systemLoader = "/lib64/ld-linux-x86-64.so.2"

func (l linker) searchPath() string {
	return "LD_LIBRARY_PATH=" + strings.Trim(strings.Join(l.dirs, ":")+":"+os.Getenv("LD_LIBRARY_PATH"), ":")
}

// ldd prints "SONAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for the loader.
var lddLine = regexp.MustCompile(`(?m)^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$`)

// needed maps paths in the guest to the files that the binaries link to.
func (l linker) needed(ctx context.Context, binaries ...string) (map[string]string, error) {
	list, files := []string{"env", l.searchPath(), "ldd", "--"}, map[string]string{}
	if l.glibc != "" {
		files[systemLoader] = filepath.Join(l.glibc, debian.Loader)
		list = []string{files[systemLoader], "--list", "--library-path",
			strings.Join(append(slices.Clip(l.dirs), filepath.Join(l.glibc, debian.LibraryDir)), ":")}
	}
	for _, binary := range binaries {
		absolute, _ := filepath.Abs(binary) // An empty one is refused below.
		listing, err := tool.Output(ctx, "", append(slices.Clip(list), absolute)...)
		if err != nil {
			return nil, fmt.Errorf("list the libraries of %s, which must be linked dynamically: %w", binary, err)
		}
		for _, match := range lddLine.FindAllStringSubmatch(string(listing), -1) {
			switch name, path := match[1], match[2]; {
			case name == "":
				files[path] = path
			case filepath.IsAbs(name):
				files[name] = path
			default:
				files[filepath.Join(agentpb.LibraryDir, name)] = path
			}
		}
	}
	return files, nil
}

// StandIns maps each file of this machine's C library to that of the newer one, if the libraries need that. A loader
// works only with its own C library, so a search path would not do.
func (l linker) StandIns(ctx context.Context) (map[string]string, error) {
	if l.glibc == "" {
		return nil, nil
	}
	own, err := linker{}.needed(ctx, "/bin/sh")
	if err != nil {
		return nil, err
	}
	ownDir, newerDir := filepath.Dir(own[filepath.Join(agentpb.LibraryDir, "libc.so.6")]),
		filepath.Join(l.glibc, debian.LibraryDir)
	standIns := map[string]string{systemLoader: filepath.Join(l.glibc, debian.Loader)}
	entries, err := os.ReadDir(newerDir)
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(ownDir, entry.Name())); err == nil && entry.Type().IsRegular() {
			standIns[filepath.Join(ownDir, entry.Name())] = filepath.Join(newerDir, entry.Name())
		}
	}
	return standIns, err
}
