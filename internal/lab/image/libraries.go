package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

const libibverbs = "libibverbs.so.1"

// RDMACore is a libibverbs, with one provider.
type RDMACore struct {
	// Version is rdma-core's, such as "44.0", or empty if the name of the library's file does not show it.
	Version string
	// Commit is that of a source tree, if git knows it.
	Commit string
	// SourceDir is that tree, and empty for any other.
	SourceDir string
	// Sanitizer is the name of AddressSanitizer's library if it has been built with that. A program must load it first.
	Sanitizer string

	library, provider string
	linker
	job *kbuild.Job
}

// libraryDirs are where a build folder, the folder above it, or an install prefix has its libraries.
var libraryDirs = []string{".", "lib", "build/lib", "lib64", "usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu",
	"usr/lib", "usr/lib64", "usr/local/lib", "usr/local/lib64"}

// CheckRDMACore says whether --rdma-core could mean something.
func CheckRDMACore(name string) error {
	if rdmaCoreSeries(name) != "" || kbuild.IsRDMACoreTree(name) {
		return nil
	}
	_, err := findLibibverbsIn(name)
	return err
}

func findLibibverbsIn(dir string) (string, error) {
	for _, libraries := range libraryDirs {
		if path := firstMatch(dir, filepath.Join(libraries, libibverbs)); path != "" {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s has no %s; give rdma-core's source tree, a build folder or the prefix of an install, "+
		"or a version of Debian's, as in debian:latest or debian:56", dir, libibverbs)
}

func findInstalledLibibverbs(ctx context.Context) (string, error) {
	installed, err := tool.Output(ctx, "", "/sbin/ldconfig", "--print-cache")
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(regexp.QuoteMeta(libibverbs) + ` \(libc6,x86-64.*\) => (\S+)`).FindSubmatch(installed)
	if match == nil {
		return "", fix.ByInstalling(errors.New(libibverbs+" for x86-64 is not installed"), "libibverbs1")
	}
	return string(match[1]), nil
}

// ErrNoProvider is in the error of a libibverbs that lacks the one that is wanted.
var ErrNoProvider = errors.New("provider")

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
		err = fmt.Errorf("%s has no %s %w", core.library, provider, ErrNoProvider)
		if dir == "" {
			err = fix.ByInstalling(err, "ibverbs-providers")
		}
		return nil, err
	}
	core.dirs = []string{filepath.Dir(core.library), filepath.Dir(core.provider)}
	return core, nil
}

// Copies are the folders in which we have compiled its source, if we have.
func (c *RDMACore) Copies() []string {
	if c.job == nil {
		return nil
	}
	return []string{c.job.Source()}
}

// Files are libibverbs and the provider.
func (c *RDMACore) Files() []string { return []string{c.library, c.provider} }

func (c *RDMACore) findSanitizer(ctx context.Context) error {
	libraries, err := c.needed(ctx, c.library)
	for path := range libraries {
		if name := filepath.Base(path); strings.HasPrefix(name, "libasan.") {
			c.Sanitizer = name
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%s does not link to AddressSanitizer", c.library), err)
}

// Environment has a program of this machine use these libraries, and find their own tools first.
func (c *RDMACore) Environment() []string {
	// libibverbs adds the end of the name itself.
	variables := []string{c.searchPath(), "RDMAV_DRIVERS=" + c.provider[:strings.LastIndex(c.provider, "-rdmav")]}
	if tools := firstMatch(strings.TrimSuffix(filepath.Dir(c.library), "/x86_64-linux-gnu")+"/..", "bin"); tools != "" {
		variables = append(variables, "PATH="+tools+":"+os.Getenv("PATH"))
	}
	return variables
}

// Unlock lets other runs rebuild the libraries, so call it when their files have been read.
func (c *RDMACore) Unlock() {
	if c.job != nil {
		c.job.Close()
	}
}
