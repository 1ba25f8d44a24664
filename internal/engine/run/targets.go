package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// HasMachine reports whether a target is a real machine.
func (w *Where) HasMachine() bool { return len(w.machines) > 0 }

// NeedsAgent reports whether any target has a real kernel.
func (w *Where) NeedsAgent() bool { return w.NeedsGuest() || w.HasMachine() }

// Peer is empty if both ends of each connection are on the target.
func (w *Where) Peer() string { return w.config.Peer.Machine }

// Dedicated reports whether a run may touch the whole of a real machine.
func (w *Where) Dedicated() bool { return w.config.dedicated() }

// Endpoints gives the real target, and then any peer, for these programs of this machine.
func (w *Where) Endpoints(agent, plugin string) (endpoints []target.Endpoint) {
	for i, address := range w.machines {
		endpoints = append(endpoints, target.Endpoint{
			Access:   target.Access{Address: address, SSHConfig: w.config.SSHConfig, Agent: agent, Plugin: plugin},
			Settings: []endpointConfig{w.config.Target, w.config.Peer}[i].wish(),
		})
	}
	return endpoints
}

func isMachine(target string) bool { return target != ModelTarget && target != VMTarget }

// checkTargets adds what the config says to the flags, and parses the addresses.
func (w *Where) checkTargets() error {
	flags := w.config
	if err := flags.check(); err != nil {
		return err
	}
	if w.configPath != "" {
		file, err := loadConfig(w.configPath)
		if err != nil {
			return err
		}
		if !file.isAbout(append(slices.Clone(w.Targets), flags.Peer.Machine)...) {
			file.Dedicated = nil // Others may be using a machine that only a flag names.
		}
		w.config = flags.over(file)
	}
	if w.Targets == nil && w.config.Target.Machine != "" {
		w.Targets = []string{w.config.Target.Machine}
	} else if w.Targets == nil {
		w.Targets = w.DefaultTargets
	}
	w.Targets = slices.Compact(slices.Sorted(slices.Values(w.Targets)))
	choices := []string{ModelTarget, VMTarget, target.Host, "ssh://[USER@]HOST[:PORT]"}
	addresses := slices.DeleteFunc(slices.Clone(w.Targets), func(name string) bool { return !isMachine(name) })
	for _, address := range addresses {
		if address != target.Host && !strings.Contains(address, "://") {
			return Unknown("target", address, choices)
		}
	}
	switch onModel := slices.Equal(w.Targets, []string{ModelTarget}); {
	case len(w.Targets) == 0:
		return Unknown("target", "", choices)
	case len(addresses) > 1:
		return errors.New("a run takes one real machine as a target, and a second one as --peer")
	case len(addresses) == 0 && onModel && slices.Equal(flags.words(), []string{"--peer", ModelTarget}):
		w.config = flags
		return nil
	case len(addresses) == 0 && len(flags.words()) > 0:
		return fmt.Errorf("%s goes with --target host or ssh://", flags.words()[0])
	case len(addresses) == 0 && (w.config.Target.Machine == "" || !isMachine(w.config.Target.Machine)) &&
		len(w.config.words()) > 0:
		return fmt.Errorf(
			"config %s is about real machines; give its target such a machine, or give --target host or ssh://",
			w.configPath)
	case len(addresses) == 0:
		w.config = config{}
		return nil
	case w.Peer() == "" && len(w.config.Peer.words("")) > 0:
		return errors.New("there are settings for a peer, and no --peer")
	case w.Peer() != "" && len(w.Targets) > 1:
		return errors.New("--peer goes with one target")
	case w.Peer() != "":
		addresses = append(addresses, w.Peer())
	}
	w.machines = nil
	for _, text := range addresses {
		address, err := target.ParseAddress(text)
		if err != nil {
			return err
		}
		w.machines = append(w.machines, address)
	}
	if w.config.SSHConfig != "" {
		if err := target.CheckSSHConfig(w.config.SSHConfig); err != nil {
			return fmt.Errorf("--ssh-config: %w", err)
		}
	}
	return nil
}
