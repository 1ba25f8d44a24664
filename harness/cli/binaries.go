package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

const (
	agentName    = "rdmacheck-agent"
	pluginPrefix = "rdmacheck-plugin-"
)

// installed maps the names that follow prefix to their programs: those beside this one, and then those on PATH.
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

// findPrograms gives a set the installed ones that its settings call for.
func findPrograms(set *subjects.Set) (err error) {
	set.Binaries, err = loadPlugins(set.Context, set.Plugins, installed(pluginPrefix))
	if err == nil && set.NeedsAgent() {
		set.Agent, err = findAgent()
	}
	return err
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

// A candidate is a plugin, or has the error that says why not.
type candidate struct {
	subjects.Plugin
	err error
}

// askPlugins reads the manifest of each name or path that --plugin gave, or else of all that are available.
func askPlugins(ctx context.Context, flags []string, available map[string]string) (asked []candidate, err error) {
	if len(flags) == 0 {
		flags = slices.Collect(maps.Keys(available))
	}
	if len(flags) == 0 {
		return nil, incomplete("no " + pluginPrefix + "NAME is beside this program or on PATH")
	}
	for _, flag := range slices.Compact(slices.Sorted(slices.Values(flags))) {
		path := available[flag]
		if strings.ContainsRune(flag, filepath.Separator) {
			if _, err = exec.LookPath(flag); err == nil {
				path, err = filepath.Abs(flag)
			}
		} else if path == "" {
			return nil, usage.Unknown("plugin", flag, slices.Sorted(maps.Keys(available)))
		}
		if err != nil {
			return nil, usage.Wrap("--plugin: ", err)
		}
		manifest, unfit := launch.ReadManifest(ctx, path)
		asked = append(asked, candidate{subjects.Plugin{Flag: flag, Path: path, Manifest: manifest}, unfit})
	}
	return asked, nil
}

// loadPlugins is askPlugins for a command that needs each to be a plugin.
func loadPlugins(ctx context.Context, flags []string,
	available map[string]string) (plugins []subjects.Plugin, err error) {
	asked, err := askPlugins(ctx, flags, available)
	for _, c := range asked {
		plugins, err = append(plugins, c.Plugin), cmp.Or(err, usage.Wrap("", c.err))
	}
	return plugins, err
}
