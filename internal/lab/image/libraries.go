package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
)

const libibverbs = "libibverbs.so.1"

// RDMACore is a libibverbs, with one provider.
type RDMACore struct {
	// Version is rdma-core's, such as "44.0", or empty if the name of the library's file does not show it.
	Version           string
	library, provider string
}

// libraryDirs are where a source tree, a build folder or an install prefix has its libraries.
var libraryDirs = []string{".", "lib", "build/lib", "lib64", "lib/x86_64-linux-gnu",
	"usr/lib", "usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/local/lib", "usr/local/lib64"}

// CheckRDMACore says whether a folder holds a build of rdma-core.
func CheckRDMACore(dir string) error {
	_, err := findLibibverbsIn(dir)
	return err
}

func findLibibverbsIn(dir string) (string, error) {
	for _, libraries := range libraryDirs {
		if path := firstMatch(dir, filepath.Join(libraries, libibverbs)); path != "" {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s has no %s; give a build folder of rdma-core, or the prefix of an install",
		dir, libibverbs)
}

func findInstalledLibibverbs(ctx context.Context) (string, error) {
	installed, err := output(ctx, "", "/sbin/ldconfig", "--print-cache")
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(regexp.QuoteMeta(libibverbs) + ` \(libc6,x86-64.*\) => (\S+)`).FindSubmatch(installed)
	if match == nil {
		return "", fix.ByInstalling(errors.New(libibverbs+" for x86-64 is not installed"), "libibverbs1")
	}
	return string(match[1]), nil
}

// FindRDMACore locates libibverbs and the named provider in dir, or if that is empty on this machine.
func FindRDMACore(ctx context.Context, dir, provider string) (core *RDMACore, err error) {
	core = &RDMACore{}
	if dir == "" {
		core.library, err = findInstalledLibibverbs(ctx)
	} else {
		core.library, err = findLibibverbsIn(dir)
	}
	if err != nil {
		return nil, err
	}
	core.Version = release.RDMACore(core.library)

	name := "lib" + provider + "-rdmav*.so"
	core.provider = firstMatch(filepath.Dir(core.library), "libibverbs/"+name, name)
	if core.provider == "" {
		return nil, fix.ByInstalling(fmt.Errorf("%s has no %s provider", core.library, provider), "ibverbs-providers")
	}
	return core, nil
}

// Environment has a program of this machine use these libraries.
func (c *RDMACore) Environment() []string {
	// libibverbs adds the end of the name itself.
	return []string{c.searchPath(), "RDMAV_DRIVERS=" + c.provider[:strings.LastIndex(c.provider, "-rdmav")]}
}

func (c *RDMACore) searchPath() string {
	return strings.TrimSuffix("LD_LIBRARY_PATH="+filepath.Dir(c.library)+":"+os.Getenv("LD_LIBRARY_PATH"), ":")
}

// ldd prints "SONAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for the loader.
var lddLine = regexp.MustCompile(`(?m)^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$`)

// neededLibraries maps paths in the guest to the files that the binaries link to.
func neededLibraries(ctx context.Context, environment []string, binaries ...string) (map[string]string, error) {
	listing, err := output(ctx, "", slices.Concat([]string{"env"}, environment, []string{"ldd", "--"}, binaries)...)
	if err != nil {
		return nil, fmt.Errorf("list the libraries of %s, which must be linked dynamically: %w", binaries[0], err)
	}
	files := map[string]string{}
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
	return files, nil
}
