package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// checkKeep comes before the work, so that nobody waits for a shell that cannot open.
func checkKeep(s *settings.Settings) error {
	if s.GuestOptions.Keep && !hasTerminal() {
		return usage.Errorf("--keep opens a shell, and needs a terminal as its input and output")
	}
	return nil
}

// visitKept opens a shell in the guest of the first failure. The exit status stays that of the failure.
func visitKept(ctx context.Context, kept *subjects.Kept) {
	if ctx.Err() != nil {
		return
	}
	if !kept.Lab.Resume() {
		fmt.Fprintln(os.Stderr,
			"\n--keep has stopped at the first failure, but its guest has died, so there is no shell.\n"+
				"To stop the kernel before it dies, rerun the failure with --gdb, and set a breakpoint on panic.")
		return
	}
	fmt.Fprintln(os.Stderr, "\n--keep has stopped at the first failure, and opens a shell in its guest.")
	// With memory kept full, a shell would crawl.
	err := kept.Lab.Faults().Pressure.Set(false)
	if err == nil {
		err = guestProgram{onTerminal: true}.run(ctx, kept.Lab, kept.Subject.VM)
	}
	if !errors.As(err, new(exitStatus)) {
		fmt.Fprintln(os.Stderr, "rdmacheck: the shell:", report.Printable(err.Error()))
	}
}
