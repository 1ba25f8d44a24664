package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// The targets that are no real machine.
const (
	Model = "model"
	VM    = "vm"
)

const sshForm = "ssh://[USER@]HOST[:PORT]"

// IsMachine reports whether a target is a real machine.
func IsMachine(target string) bool { return target != Model && target != VM }

// HasMachine reports whether any target is a real machine.
func (w *Where) HasMachine() bool { return len(w.machines) > 0 }

// NeedsGuest reports whether any target is a guest.
func (w *Where) NeedsGuest() bool { return slices.Contains(w.Targets, VM) }

// NeedsAgent reports whether any target has a real kernel.
func (w *Where) NeedsAgent() bool { return w.NeedsGuest() || w.HasMachine() }

// Peer is empty if both ends of each connection are on the target.
func (w *Where) Peer() string { return w.config.Peer.Machine }

// RefusePeer is for the commands that run no specs.
func (w *Where) RefusePeer(command string) error {
	if w.Peer() != "" {
		return usage.Errorf("%s keeps both ends on one machine, and takes no peer", command)
	}
	return nil
}

// Dedicated reports whether a run may touch the whole of a real machine.
func (w *Where) Dedicated() bool { return w.config.Dedicated != nil && *w.config.Dedicated }

// Endpoints gives the real target, and then any peer, for these programs of this machine.
func (w *Where) Endpoints(agent, plugin string) (endpoints []target.Endpoint) {
	for i, address := range w.machines {
		endpoints = append(endpoints, target.Endpoint{
			Access:   target.Access{Address: address, SSHConfig: w.config.SSHConfig, Agent: agent, Plugin: plugin},
			Settings: []endpointConfig{w.config.Target, w.config.Peer}[i].settings(),
		})
	}
	return endpoints
}

// checkTargets adds what the config says to the flags, and parses the addresses.
func (w *Where) checkTargets() error {
	flags, flagWords := w.config, w.MachineWords()
	if err := cmp.Or(flags.check(), w.readConfig()); err != nil {
		return err
	}
	if w.Targets == nil && w.config.Target.Machine != "" {
		w.Targets = []string{w.config.Target.Machine}
	} else if w.Targets == nil {
		w.Targets = w.DefaultTargets
	}
	w.Targets = slices.Compact(slices.Sorted(slices.Values(w.Targets)))
	choices := []string{Model, VM, target.Host, sshForm}
	addresses := lists.Keep(w.Targets, IsMachine)
	for _, address := range addresses {
		if address != target.Host && !strings.Contains(address, "://") {
			return usage.Unknown("target", address, choices)
		}
	}
	switch named := w.config.Target.Machine; {
	case len(w.Targets) == 0:
		return usage.Unknown("target", "", choices)
	case len(addresses) > 0:
		return w.parseMachines(addresses)
	case slices.Equal(w.Targets, []string{Model}) && slices.Equal(flagWords, []string{"--peer", Model}):
		w.config = flags
	case len(flagWords) > 0:
		return fmt.Errorf("%s goes with --target host or ssh://", flagWords[0])
	case (named == "" || !IsMachine(named)) && len(w.MachineWords()) > 0:
		return fmt.Errorf("config %s is about real machines; "+
			"give its target such a machine, or give --target host or ssh://", w.configPath)
	default:
		w.config = config{}
	}
	return nil
}

func (w *Where) parseMachines(addresses []string) (err error) {
	switch {
	case len(addresses) > 1:
		return errors.New("a run takes one real machine as a target, and a second one as --peer")
	case w.Peer() == "" && len(w.config.Peer.words("")) > 0:
		return errors.New("there are settings for a peer, and no --peer")
	case w.Peer() != "" && len(w.Targets) > 1:
		return errors.New("--peer goes with one target")
	case w.Peer() != "":
		addresses = append(addresses, w.Peer())
	}
	w.machines = make([]target.Address, len(addresses))
	for i, text := range addresses {
		if w.machines[i], err = target.ParseAddress(text); err != nil {
			return err
		}
	}
	if w.config.SSHConfig == "" {
		return nil
	}
	return usage.Wrap("--ssh-config: ", target.CheckSSHConfig(w.config.SSHConfig))
}
