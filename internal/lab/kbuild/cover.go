package kbuild

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/tool"
)

// coverFlags have gcc count every line. It would first optimize a function a little, which loses three lines in ten,
// and nearly each that returns an error. A count that a race has lost would show as a line that ran.
const coverFlags = "-fprofile-arcs -ftest-coverage -fprofile-update=atomic -fno-early-inlining " +
	"-fdisable-tree-early_optimizations"

// CheckCoverTools says what keeps this machine from counting lines.
func CheckCoverTools(ctx context.Context) error {
	if os.Getenv("LLVM") != "" {
		return errors.New("coverage takes gcc; unset LLVM")
	}
	compiler, err := tool.Output(ctx, "", "gcc", "-dumpfullversion")
	if err != nil {
		return fix.NeedPrograms("coverage", "gcc")
	}
	release := strings.TrimSpace(string(compiler))
	if major, _ := strconv.Atoi(strings.Split(release, ".")[0]); major < 11 {
		return fmt.Errorf("coverage takes gcc 11 or later, and this is %s", release)
	}
	if reader, _ := tool.Output(ctx, "", "gcov", "--version"); !strings.Contains(string(reader), release) {
		return fmt.Errorf("the gcov on PATH is not that of gcc %s, and cannot read what that writes", release)
	}
	return nil
}

// A Covered module counts how often its lines run.
type Covered struct {
	// Path is that of the module, and Stripped that of a copy with no debug information.
	Path, Stripped string
	// Objects are the paths of its parts, each of which has gcov's notes beside it.
	Objects []string
}

// CoverDir holds a copy of each folder that is built for coverage, at its place in a tree.
func (d Dir) CoverDir() string { return d.path("cover") }

// BuiltBut reports whether the kernel is up to date with the tree, but for the files in some folders.
func (j *Job) BuiltBut(with Instruments, folders []string) bool {
	elsewhere := func(name string) bool { return !isWithin(name, folders) }
	return j.Built(with) && j.stamped("configured", with.config()+j.files.options()) &&
		!slices.ContainsFunc(j.files.differences(loadStates(j.path("made"))), elsewhere)
}

func isWithin(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder+"/") })
}

// BuildCovered builds the modules of some folders a second time, beside a kernel that has been built. Runs
// with and without coverage can then take turns, and neither rebuilds what the other has made.
func (j *Job) BuildCovered(ctx context.Context, folders []string) ([]Covered, error) {
	dir, makefile := j.CoverDir(), ""
	for _, folder := range folders {
		if isWithin(folder, folders) {
			continue
		}
		makefile += "obj-m += " + folder + "/\n"
		record := filepath.Join(dir, strings.ReplaceAll(folder, "/", "-"))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		if _, err := mirror(ctx, j.Source(), dir, record, folder); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "Kbuild"), []byte(makefile), 0o644),
		forgetHalfMade(dir)); err != nil {
		return nil, err
	}
	// Counting the helpers in the kernel's headers would only cost time. A file may include ../a/neighbour.h.
	argv := MakeCommand("M="+dir, "modules", "GCOV_PROFILE=y",
		"CFLAGS_GCOV="+coverFlags+" -fprofile-filter-files='drivers/;include/rdma/'"+
			" -iquote $(srctree)/$(patsubst $(KBUILD_EXTMOD)/%,%,$(<D))")
	if err := j.run(ctx, "the modules do not compile for coverage", argv); err != nil {
		return nil, err
	}
	listed, err := objectsIn(dir, filepath.Join(dir, "modules.order"))
	modules := make([]Covered, len(listed))
	for i, object := range listed {
		stem := strings.TrimSuffix(object, filepath.Ext(object))
		modules[i] = Covered{Path: stem + ".ko", Stripped: stem + ".stripped.ko"}
		var unlisted error
		modules[i].Objects, unlisted = objectsIn(dir, stem+".mod")
		err = errors.Join(err, unlisted, modules[i].strip(ctx))
	}
	return modules, err
}

// objectsIn reads one of Kbuild's lists. Since Linux 6.13 their paths start from the folder of the build.
func objectsIn(dir, list string) (paths []string, err error) {
	text, err := os.ReadFile(list)
	for path := range strings.FieldsSeq(string(text)) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if strings.HasSuffix(path, ".o") || strings.HasSuffix(path, ".ko") {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func (c Covered) strip(ctx context.Context) error {
	module, err := os.Stat(c.Path)
	if err != nil {
		return err
	}
	if stripped, err := os.Stat(c.Stripped); err == nil && stripped.ModTime().After(module.ModTime()) {
		return nil
	}
	if _, err := tool.Output(ctx, "", "objcopy", "--strip-debug", c.Path, c.Stripped+".partial"); err != nil {
		return err
	}
	return os.Rename(c.Stripped+".partial", c.Stripped)
}
