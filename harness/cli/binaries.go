package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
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
	return "", incomplete(agentName + " is neither beside this program nor on PATH")
}

func incomplete(symptom string) error {
	return fix.By("make build  # in a checkout, or else install again",
		fmt.Errorf("%s; `make build` builds it, and an installed copy has it", symptom))
}

// choosePlugins maps each name or path that --plugin gave to its binary. If it gave
// none, all that are available are chosen.
func choosePlugins(flags []string, available map[string]string) (map[string]string, error) {
	if len(flags) == 0 && len(available) == 0 {
		return nil, incomplete("no " + pluginPrefix + "NAME is beside this program or on PATH")
	}
	if len(flags) == 0 {
		return available, nil
	}
	chosen := map[string]string{}
	for _, flag := range flags {
		path, err := available[flag], error(nil)
		if strings.ContainsRune(flag, filepath.Separator) {
			if path, err = exec.LookPath(flag); err == nil {
				path, err = filepath.Abs(path)
			}
		} else if path == "" {
			return nil, run.Unknown("plugin", flag, slices.Sorted(maps.Keys(available)))
		}
		if err != nil {
			return nil, run.Usagef("--plugin: %w", err)
		}
		chosen[flag] = path
	}
	return chosen, nil
}

// loadPlugins is choosePlugins, with each one's manifest.
func loadPlugins(ctx context.Context, flags []string, available map[string]string) (plugins []run.Plugin, err error) {
	chosen, err := choosePlugins(flags, available)
	for _, flag := range slices.Sorted(maps.Keys(chosen)) {
		manifest, err := launch.ReadManifest(ctx, chosen[flag])
		if err != nil {
			return nil, run.Usagef("%w", err)
		}
		plugins = append(plugins, run.Plugin{Flag: flag, Path: chosen[flag], Manifest: manifest})
	}
	return plugins, err
}
