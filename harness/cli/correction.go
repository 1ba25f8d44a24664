package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
)

// withCorrection adds the command that would work, to an error that knows it. argv is what was typed.
func withCorrection(err error, command *cobra.Command, argv []string) error {
	correction, knows := errors.AsType[settings.Correction](err)
	start := slices.Index(argv[1:], command.Name()) + 2
	if !knows || start < 2 {
		return err
	}
	words, names := slices.Clone(argv[:start]), slices.Sorted(maps.Keys(correction.Flags))
	for _, name := range names {
		words = append(words, "--"+name)
		if value := correction.Flags[name]; value != "" {
			words = append(words, value)
		}
	}
	// What follows the flags of exec is another program's.
	end := len(argv)
	if rest := command.Flags().Args(); slices.Equal(argv[end-len(rest):], rest) {
		end -= len(rest)
	}
	for i := start; i < len(argv); i++ {
		name, _, hasValue := strings.Cut(strings.TrimPrefix(argv[i], "--"), "=")
		replaced := i < end && strings.HasPrefix(argv[i], "--") &&
			slices.Contains(append(names, correction.Without...), name)
		if !replaced {
			words = append(words, argv[i])
		} else if !hasValue && command.Flags().Lookup(name).NoOptDefVal == "" {
			i++
		}
	}
	return fmt.Errorf("%w; this would work:\n  %s", err, shellquote.Join(words...))
}
