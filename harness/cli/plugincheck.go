package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/contract"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func pluginCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check PATH",
		Short: "Test a plugin against the contract, and explain each breach",
		Long: "Test a plugin against the contract, and explain each breach. It needs no guest, and opens no real " +
			"device.\n" +
			"PATH is the plugin's binary, or the name of an installed plugin.\n\n" +
			"Exit status: 0 it keeps the contract, 1 a breach, 2 it is no plugin for this rdmacheck.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			path, err := pluginAt(arguments[0])
			if err != nil {
				return err
			}
			return checkPlugin(command.Context(), path)
		},
	}
}

// pluginAt takes a bare word for a file of this folder, unless an installed plugin has that name.
func pluginAt(argument string) (string, error) {
	if path := installed(pluginPrefix)[argument]; path != "" {
		return path, nil
	}
	path, err := filepath.Abs(argument)
	if err == nil {
		path, err = exec.LookPath(path)
	}
	if err != nil {
		return "", run.Usagef("%s is no plugin's binary: %w", argument, cmp.Or(errors.Unwrap(err), err))
	}
	return path, nil
}

func checkPlugin(ctx context.Context, path string) error {
	breaches := 0
	tell := func(outcome contract.Outcome) {
		if outcome.Breach != nil {
			breaches++
		}
		fmt.Println(report.Printable(explainOutcome(outcome)))
	}
	err := contract.Check(ctx, path, tell)
	if err == nil && breaches > 0 {
		tell(contract.Outcome{Part: poolPart, Name: poolRules, Note: "not checked until the breaches are mended"})
	} else if err == nil {
		// What an interrupt has cut short is no breach.
		if outcome := checkPool(ctx, path); ctx.Err() == nil {
			tell(outcome)
		}
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("the check was interrupted")
	case err != nil:
		return run.Usagef("%w", err)
	case breaches > 0:
		fmt.Printf("\n%s breaks the contract in %d of these checks.\n", path, breaches)
		return exitStatus(report.ExitFailed)
	}
	fmt.Printf("\n%s keeps the contract.\n", path)
	return nil
}

func explainOutcome(o contract.Outcome) string {
	switch title := o.Part + ": " + o.Name; {
	case o.Breach != nil:
		observed := strings.ReplaceAll(strings.TrimSpace(o.Breach.Error()), "\n", "\n            ")
		return fmt.Sprintf("BREACH  %s\n  expected  %s\n  observed  %s", title, o.Promise, observed)
	case o.Note != "":
		return fmt.Sprintf("note    %s: %s", title, o.Note)
	default:
		return "ok      " + title
	}
}
