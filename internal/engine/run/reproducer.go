package run

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/emitc"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// emit writes what a driver's maintainer needs: the program, and the kernel's version, config and trace.
func (p *replayer) emit(file *replayfile.File, dir string) error {
	file = file.With(file.GetSteps())
	finding, hit := p.last.Shows(file)
	if hit {
		file.Stack, file.Finding = p.replayStack(p.subject), replayfile.New(finding, p.last.KernelLog, nil, 0).
			GetFinding()
	} else {
		p.say("The finding has not shown, so the trace is the file's, and the program may not show it either.")
	}
	found := proto.CloneOf(file.GetFinding())
	trace := found.GetTitle() + "\n\n" + found.GetDetail() + "\n\nThe last calls:\n" + strings.Join(p.last.Ops, "\n") +
		"\n\nThe kernel's log:\n" + found.GetKernelLog()
	// The log may start at the boot, and the detail has what matters of it.
	file.Finding, found.KernelLog = found, ""
	program, err := emitc.Emit(file, p.calls)
	if errors.As(err, new(*emitc.RefusalError)) {
		return Usagef("--emit-c: %w\n--shrink takes out what the finding does not need", err)
	} else if err != nil {
		return err
	}
	files := map[string][]byte{
		"repro.c": program, "version.txt": fmt.Appendln(nil, p.subject.stack.Describe()),
		"trace.txt": []byte(report.Printable(trace) + "\n"),
	}
	if vm := p.subject.vm; vm != nil {
		if files["config"], err = vm.Kernel.Config(); err != nil {
			delete(files, "config")
			p.say("The kernel's config is left out: %v", err)
		}
	}
	err = os.MkdirAll(dir, 0o755)
	for name, content := range files {
		err = cmp.Or(err, renameio.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	if err == nil {
		p.say("Wrote %s in %s", strings.Join(slices.Sorted(maps.Keys(files)), ", "), dir)
	}
	return err
}
