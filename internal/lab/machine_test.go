package lab

import (
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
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
			g.Expect(isOurs(incident, "rdmacheck-AAAAA", manifest)).To(Equal(want))
			g.Expect((&machine{dedicated: true}).owns(incident)).To(BeTrue())
		})
	}
}

func TestEachContextIsOpenedOnTheChosenPort(t *testing.T) {
	batch := func(open *wire.Open) *wire.Batch {
		return &wire.Batch{Ops: []*wire.Op{wire.On(1, open), wire.On(2, &wire.AllocPd{Context: 1}),
			task(3, wire.On(4, open))}}
	}
	m := &machine{port: fabric.Choice{Port: fabric.Port{Port: &agentpb.Port{Device: "acme1", Number: 2}},
		GID: &agentpb.Gid{}}}
	g, given := NewWithT(t), batch(&wire.Open{Dca: &wire.DcaPool{}})
	want := batch(&wire.Open{Device: "acme1", Port: 2, GidIndex: new(uint32(0)), Dca: &wire.DcaPool{}})
	g.Expect(proto.Equal(&wire.Batch{Ops: m.onPort(given.GetOps())}, want)).To(BeTrue())
	g.Expect(given.GetOps()[0].GetOpen().GetDevice() + given.GetOps()[2].GetStart().GetOps()[0].GetOpen().GetDevice()).
		To(BeEmpty())
}
