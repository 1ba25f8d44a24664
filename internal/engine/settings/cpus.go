package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

const (
	auto = "auto"
	// oneThread is spelt as QEMU does.
	oneThread = ",thread=single"
	// mostCPUs is what the debug kernel is built for.
	mostCPUs = 8
)

// Accelerators are the values of --accel.
func Accelerators() []string {
	return []string{auto, string(target.KVM), string(target.Emulation), string(target.Emulation) + oneThread}
}

// Transports are the values of --transport.
func Transports() []string { return []string{auto, string(adapter.VFIOUser), string(adapter.Proxy)} }

// oneOf gives set the choice, or "" for auto.
func oneOf(choices []string, set func(choice string)) func(string) error {
	return func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("choose from %s", strings.Join(choices, " | "))
		}
		set(strings.TrimPrefix(text, auto))
		return nil
	}
}

// AddTransportFlag declares --transport.
func AddTransportFlag(flags *pflag.FlagSet, transport *adapter.Transport) {
	flags.Func("transport", "QEMU's `way` to an emulated device: auto, vfio-user or proxy (default: auto)",
		oneOf(Transports(), func(choice string) { *transport = adapter.Transport(choice) }))
}

func (w *Where) addCPUFlags(flags *pflag.FlagSet) {
	c := &w.CPUs
	flags.Func("accel", "`how` the guest's CPUs run: auto, kvm, tcg, or tcg"+oneThread+" for them to take turns "+
		"(default: auto)", oneOf(Accelerators(), func(choice string) {
		choice, c.OneThread = strings.CutSuffix(choice, oneThread)
		c.Accelerator = target.Accelerator(choice)
	}))
	flags.Func("cpus", fmt.Sprintf("the `number` of the guest's CPUs (default: %d)", target.DefaultCPUs),
		func(text string) (err error) {
			if c.Count, err = strconv.Atoi(text); err != nil || c.Count < 1 || c.Count > mostCPUs {
				return fmt.Errorf("it takes a whole number from 1 to %d", mostCPUs)
			}
			return nil
		})
	AddTransportFlag(flags, &c.Transport)
}

func (w *Where) cpuWords() []string {
	accel, count := string(w.CPUs.Accelerator), ""
	if w.CPUs.OneThread {
		accel += oneThread
	}
	if w.CPUs.Count != 0 {
		count = strconv.Itoa(w.CPUs.Count)
	}
	return slices.Concat(Flag("--accel", accel), Flag("--cpus", count), Flag("--transport", string(w.CPUs.Transport)))
}

func (w *Where) checkCPUs() error {
	if words := w.cpuWords(); len(words) > 0 && !w.NeedsGuest() {
		return fmt.Errorf("%s goes with --target vm: it is about a guest", words[0])
	}
	return nil
}
