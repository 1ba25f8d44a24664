package settings

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
)

// Sanitizers are the values of --sanitizer.
func Sanitizers() []string { return []string{agentpb.ASan, agentpb.KCSAN} }

func (w *Where) addSanitizerFlag(flags *pflag.FlagSet) {
	add := oneOf(Sanitizers(), func(name string) {
		o := &w.GuestOptions
		o.ASan, o.KCSAN = o.ASan || name == agentpb.ASan, o.KCSAN || name == agentpb.KCSAN
	})
	flags.Func("sanitizer", "build with these `sanitizers`: kcsan for data races in a debug kernel or a tree, "+
		"asan for a tree of rdma-core", func(text string) (err error) {
		for name := range strings.SplitSeq(text, ",") {
			err = errors.Join(err, add(name))
		}
		return err
	})
}

func (w *Where) sanitizerWords() (words []string) {
	for i, on := range []bool{w.GuestOptions.ASan, w.GuestOptions.KCSAN} {
		if on {
			words = append(words, "--sanitizer", Sanitizers()[i])
		}
	}
	return words
}

// AddCoverFlags is for the commands that test a driver.
func (w *Where) AddCoverFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&w.GuestOptions.Cover, "cover", false,
		"count the lines that run in the driver and the RDMA core, and in the library if that is a tree")
	flags.Func("changed", "--cover, and say what reaches each line that a tree has changed since this `revision`",
		func(text string) error {
			if w.Changed = text; text == "" {
				return errors.New("it takes a revision, such as HEAD")
			}
			return nil
		})
	flags.BoolVar(&w.RequireCovered, "require-covered", false, "exit 1 if a line of --changed is not reached")
}

// WantsCoverage is true with any flag that implies --cover.
func (w *Where) WantsCoverage() bool { return w.GuestOptions.Cover || w.Changed != "" }

// A Correction is an error that other values of some flags would cure.
type Correction struct {
	error
	// Flags has a value for each name. An empty one is for a flag that takes none.
	Flags map[string]string
	// Without names those to leave out.
	Without []string
}

// checkInstruments also reads the diffs.
func (w *Where) checkInstruments(ctx context.Context) error {
	o := &w.GuestOptions
	o.Cover = w.WantsCoverage()
	flag := map[bool]string{true: "--cover", false: "--sanitizer kcsan"}[o.Cover]
	switch {
	case w.RequireCovered && w.Changed == "":
		return errors.New("--require-covered needs --changed, with the revision that the patch starts from")
	case o.ASan && !kbuild.IsRDMACoreTree(w.RDMACore):
		return errors.New("--sanitizer asan needs --target vm, and the source tree of rdma-core as --rdma-core")
	case w.Changed != "" && !w.hasKernelTree() && !kbuild.IsRDMACoreTree(w.RDMACore):
		return errors.New("--changed reads the diff of a source tree; give one as --kernel or --rdma-core")
	case !o.Cover && !o.KCSAN:
		return nil
	case !w.NeedsGuest() || !image.IsBuiltHere(w.KernelName()):
		fixed := Correction{error: fmt.Errorf("%s needs --target vm, with --kernel debug or a source tree", flag),
			Flags: map[string]string{}}
		if !w.NeedsGuest() {
			fixed.Flags["target"] = VM
		}
		if !image.IsBuiltHere(w.KernelName()) {
			fixed.Flags["kernel"] = image.DebugLike(w.KernelName())
		}
		return fixed
	case !o.Cover:
		return nil
	}
	if err := kbuild.CheckCoverTools(ctx); err != nil || w.Changed == "" {
		return err
	}
	return w.readDiffs(ctx)
}

func (w *Where) hasKernelTree() bool {
	return !image.IsNamed(w.Kernel) && kbuild.IsTree(w.Kernel) && w.Kernel != ""
}

// readDiffs takes that of each tree which has the revision.
func (w *Where) readDiffs(ctx context.Context) error {
	var trees []string
	read := func(tree string, isTree bool) (*cover.Diff, error) {
		if !isTree {
			return nil, nil
		}
		trees = append(trees, tree)
		diff, err := cover.ReadDiff(ctx, tree, w.Changed)
		if errors.Is(err, cover.ErrNoRevision) {
			return nil, nil
		}
		return diff, err
	}
	o := &w.GuestOptions
	var errs [2]error
	o.KernelDiff, errs[0] = read(w.Kernel, w.hasKernelTree())
	o.RDMACoreDiff, errs[1] = read(w.RDMACore, kbuild.IsRDMACoreTree(w.RDMACore))
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("--changed: %w", err)
	} else if o.KernelDiff != nil || o.RDMACoreDiff != nil {
		return nil
	}
	missing := fmt.Errorf("--changed: git has no revision %q in %s", w.Changed, strings.Join(trees, " or "))
	if revision := cover.LastChange(ctx, trees[0]); revision != "" {
		return Correction{error: missing, Flags: map[string]string{"changed": revision}}
	}
	return Correction{fmt.Errorf("%w, which is no checkout", missing), map[string]string{"cover": ""},
		[]string{"changed", "require-covered"}}
}
