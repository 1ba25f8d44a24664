package sharedhost

import (
	"regexp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

var (
	namedTask    = regexp.MustCompile(`\b(?:[Cc]omm: |task:)(\S+)|INFO: task (.+):\d+ `)
	kernelThread = regexp.MustCompile(`^(kworker|ksoftirqd|swapper|irq)/`)
	// moduleFrame has a "?" before a frame that is only a leftover on the stack.
	moduleFrame = regexp.MustCompile(`(\? )?\S+\+0x\w+/0x\w+ \[(\w+)`)
)

// IsOurs takes what names a plugin process of this run, and what the kernel's own threads met in the driver,
// unless they were working for another module, such as IPoIB or NFS.
func IsOurs(incident, ours string, manifest *wire.Manifest) bool {
	others := false
	for _, task := range namedTask.FindAllStringSubmatch(incident, -1) {
		name := task[1] + task[2]
		if name == ours {
			return true
		}
		others = others || !kernelThread.MatchString(name)
	}
	modules := lists.Map(manifest.GetModules(), func(m *wire.Module) string { return image.ModuleName(m.GetName()) })
	// The driver is loaded last. Those before it may carry the machine's Ethernet too.
	driver, inDriver := slices.Concat(modules[max(0, len(modules)-1):], []string{"ib_core", "ib_uverbs"}), false
	for _, frame := range moduleFrame.FindAllStringSubmatch(incident, -1) {
		switch {
		case frame[1] != "":
		case slices.Contains(driver, frame[2]):
			inDriver = true
		case !slices.Contains(modules, frame[2]):
			others = true
		}
	}
	return inDriver && !others
}
