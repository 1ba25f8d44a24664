package debian

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"pault.ag/go/debian/deb"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
)

// Where an unpacked root has its libraries, and the loader of its programs.
const (
	LibraryDir = "usr/lib/x86_64-linux-gnu"
	Loader     = LibraryDir + "/ld-linux-x86-64.so.2"
)

// Unpack puts the packages' files under root, and runs none of their scripts. lib is a link to usr/lib there.
func Unpack(ctx context.Context, root string, packages ...*Package) error {
	if err := os.MkdirAll(filepath.Join(root, "usr/lib"), 0o755); err != nil {
		return err
	}
	if err := os.Symlink("usr/lib", filepath.Join(root, "lib")); err != nil {
		return err
	}
	for _, p := range packages {
		if err := p.unpack(ctx, root); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
	}
	return nil
}

func (p *Package) unpack(ctx context.Context, root string) error {
	path, err := p.Release.archive.download(ctx, file{p.suite.top.JoinPath(p.Filename), int64(p.Size), p.SHA256}, root)
	if err != nil {
		return err
	}
	defer os.Remove(path)
	packed, err := os.Open(path)
	if err != nil {
		return err
	}
	defer packed.Close()
	members, err := deb.LoadAr(packed)
	for err == nil {
		var member *deb.ArEntry
		if member, err = members.Next(); err == nil && strings.HasPrefix(member.Name, "data.tar") {
			return extract(ctx, member.Data, root)
		}
	}
	return err
}

// extract goes through a file, since only of one does tar find out how it is compressed.
func extract(ctx context.Context, archive io.Reader, root string) error {
	data, err := os.Create(filepath.Join(root, "data.tar"))
	if err != nil {
		return err
	}
	defer os.Remove(data.Name())
	defer data.Close()
	if _, err = io.Copy(data, archive); err == nil {
		_, err = tool.Output(ctx, root, "tar", "--extract", "--keep-directory-symlink", "--no-same-owner",
			"--file", "data.tar")
	}
	return err
}

// Relocate lets the programs under root run from there, on any distribution and with no chroot. Each gives way to
// a script that starts it with root's own loader and libraries, so the programs that it starts get theirs too.
func Relocate(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !isProgram(path, entry) {
			return err
		}
		up, err := filepath.Rel(filepath.Dir(path), root)
		if err != nil {
			return err
		}
		hidden := "." + entry.Name()
		script := fmt.Sprintf("#!/bin/sh\nhere=$(readlink -f \"$0\")\nhere=${here%%/*}\n"+
			`exec "$here/%[1]s/%[2]s" --library-path "$here/%[1]s/%[3]s" --argv0 "$0" "$here"/%[4]s "$@"`+"\n",
			up, Loader, LibraryDir, shellquote.Join(hidden))
		return errors.Join(os.Rename(path, filepath.Join(filepath.Dir(path), hidden)),
			os.WriteFile(path, []byte(script), 0o755))
	})
}

func isProgram(path string, entry fs.DirEntry) bool {
	// Some libraries can be run too.
	if info, err := entry.Info(); err != nil || info.Mode()&0o100 == 0 || strings.Contains(entry.Name(), ".so") {
		return false
	}
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	return slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
