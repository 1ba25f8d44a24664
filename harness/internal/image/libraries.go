package image

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
)

const libibverbs = "libibverbs.so.1"

// RDMACore is this machine's libibverbs, with one provider.
type RDMACore struct {
	// Version is rdma-core's, such as "44.0".
	Version           string
	library, provider string
}

// FindRDMACore locates libibverbs and the named provider.
func FindRDMACore(ctx context.Context, provider string) (*RDMACore, error) {
	installed, err := output(ctx, "", "/sbin/ldconfig", "--print-cache")
	if err != nil {
		return nil, err
	}
	match := regexp.MustCompile(regexp.QuoteMeta(libibverbs) + ` \(libc6,x86-64.*\) => (\S+)`).FindSubmatch(installed)
	if match == nil {
		return nil, errors.New(libibverbs + " for x86-64 is not installed (Debian: libibverbs1)")
	}
	core := &RDMACore{library: string(match[1])}
	// The file is libibverbs.so.1.ABI.VERSION.
	file, err := filepath.EvalSymlinks(core.library)
	if err != nil {
		return nil, err
	}
	_, core.Version, _ = strings.Cut(strings.TrimPrefix(filepath.Base(file), libibverbs+"."), ".")

	core.provider = firstMatch(filepath.Dir(core.library), "libibverbs/lib"+provider+"-rdmav*.so")
	if core.provider == "" {
		return nil, fmt.Errorf("libibverbs has no %s provider (Debian: ibverbs-providers)", provider)
	}
	return core, nil
}

// ldd prints "SONAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for the loader.
var lddLine = regexp.MustCompile(`(?m)^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$`)

// neededLibraries maps paths in the guest to the files that the binaries link to.
func neededLibraries(ctx context.Context, binaries ...string) (map[string]string, error) {
	listing, err := output(ctx, "", append([]string{"ldd", "--"}, binaries...)...)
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
