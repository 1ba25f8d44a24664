package sharedhost

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func TestOnASharedMachineOnlyOurOwnIncidentsCount(t *testing.T) {
	const (
		worker = "CPU: 1 PID: 9 Comm: kworker/u8:1 Not tainted\nModules linked in: acme_ib ib_core\n"
		driver = " acme_poll+0x1/0x9 [acme_ib]\n"
		core   = " ib_cq_poll_work+0x1/0x9 [ib_core 0123abcd]\n"
	)
	manifest := &wire.Manifest{Modules: []*wire.Module{{Name: "acme_core"}, {Name: "acme-ib"}}}
	for incident, want := range map[string]bool{
		"Comm: rdmacheck-AAAAA Not tainted\n":             true,
		"INFO: task rdmacheck-AAAAA:7 blocked\n":          true,
		worker + driver:                                   true,
		worker + " f+0x1/0x9 [acme_core]\n" + driver:      true,
		worker + " f+0x1/0x9 [acme_core]\n":               false,
		worker + core:                                     true,
		worker + " ? f+0x1/0x9 [xfs]\n" + driver:          true,
		worker:                                            false,
		"Comm: rdmacheck-BBBBB Not tainted\n" + driver:    false,
		"Comm: mpirun Not tainted\n" + driver:             false,
		"INFO: task mpirun:7 blocked\n" + driver + core:   false,
		worker + " f+0x1/0x9 [ib_ipoib]\n":                false,
		worker + " f+0x1/0x9 [acme_ib_other]\n":           false,
		worker + " f+0x1/0x9 [rpcrdma]\n" + driver + core: false,
		worker + " ? f+0x1/0x9 [ib_core]\n f+0x1/0x9\n":   false,
	} {
		t.Run(incident, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(IsOurs(incident, "rdmacheck-AAAAA", manifest)).To(Equal(want))
		})
	}
}
