package cli

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/internal/run"
)

const (
	agentName    = "rdmacheck-agent"
	pluginPrefix = "rdmacheck-plugin-"
)

// installed maps the names that follow prefix to the programs that have them:
// those beside this program, and then those on PATH.
func installed(prefix string) map[string]string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if self, err := os.Executable(); err == nil {
		dirs = slices.Insert(dirs, 0, filepath.Dir(self))
	}
	programs := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		entries, _ := os.ReadDir(dir) // PATH may name folders that do not exist.
		for _, entry := range entries {
			if name, ok := strings.CutPrefix(entry.Name(), prefix); ok && filepath.IsAbs(dir) {
				if path, err := exec.LookPath(filepath.Join(dir, entry.Name())); err == nil {
					programs[name] = path
				}
			}
		}
	}
	return programs
}

func findAgent() (string, error) {
	if path := installed(agentName)[""]; path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s is neither beside this program nor on PATH; `make build` builds it", agentName)
}

// choosePlugin returns the binary that --plugin means, and fills in the flag if it
// is empty.
func choosePlugin(flag *string, available map[string]string) (string, error) {
	if strings.ContainsRune(*flag, filepath.Separator) {
		if _, err := exec.LookPath(*flag); err != nil {
			return "", run.Usagef("--plugin: %w", err)
		}
		return filepath.Abs(*flag)
	}
	choices := slices.Sorted(maps.Keys(available))
	if *flag == "" {
		switch len(choices) {
		case 0:
			return "", fmt.Errorf("no %sNAME is beside this program or on PATH; `make build` builds them", pluginPrefix)
		case 1:
			*flag = choices[0]
		default:
			return "", run.Usagef("--plugin is needed; choose from %s", strings.Join(choices, ", "))
		}
	}
	if available[*flag] == "" {
		return "", run.Unknown("plugin", *flag, choices)
	}
	return available[*flag], nil
}
