package cli

import (
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// What `git bisect run` takes for "skip this commit", and for "give up".
const bisectSkip, bisectAbort = 125, 128

func addBisectFlag(command *cobra.Command) {
	command.Flags().Bool("bisect", false, "for git bisect run: exit 125 in place of 3, and 128 in place of 2")
}

// forBisect also gives up after Ctrl-C, which says nothing of the commit.
func forBisect(status int, interrupted bool) int {
	switch {
	case status == report.ExitUsage, interrupted:
		return bisectAbort
	case status == report.ExitLabBroken:
		return bisectSkip
	}
	return status
}
