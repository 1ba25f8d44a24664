package memory

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A use is one way to reach memory from afar.
type use struct {
	name   string
	opcode wire.Opcode
	right  wire.Access
	labels Labels
}

var uses = []use{
	{"write", traffic.Write, wire.Access_REMOTE_WRITE, nil},
	{"read", traffic.Read, wire.Access_REMOTE_READ, nil},
	{"atomic", traffic.Add, wire.Access_REMOTE_ATOMIC, traffic.NeedsAtomics},
}

const remoteRights = wire.Access_REMOTE_WRITE | wire.Access_REMOTE_READ | wire.Access_REMOTE_ATOMIC

var _ = rules.Add(harness.Rule{
	ID: "MEM-1",
	Statement: "A key gives just the access that its region has, to the QPs of its PD that allow it too. A request " +
		"without the right fails, and moves nothing.",
	Source: "ibv_reg_mr(3), ibv_modify_qp(3) and InfiniBand Architecture 10.6.3",
}, func(lab *harness.Lab) {
	link := open(lab)

	for _, u := range uses {
		It("allows a remote "+u.name+" by its own right, and by no other", harness.ByDriver, u.labels, func() {
			alone := register(link.Receiver.Host, 0, 64, with(wire.Access_LOCAL_WRITE|u.right))
			link.Carry("a remote "+u.name+" with that right alone", alone.remote(link, u.opcode, 8, 8))
			others := register(link.Receiver.Host, 0, 64, with(wire.Access_LOCAL_WRITE|remoteRights&^u.right))
			link.Denies("a remote "+u.name+" without the right", others.remote(link, u.opcode, 8, 8), denied)
		})

		It("needs the QP to allow a remote "+u.name, harness.ByDriver, u.labels, func() {
			allow := func(access wire.Access) {
				if link.Path.NoAtomics {
					access &^= wire.Access_REMOTE_ATOMIC
				}
				link.Must(link.Receiver.Handle, &wire.ModifyQp{State: wire.QpState_RTS, Access: new(uint32(access))})
			}
			allow(u.right)
			link.Carry("a remote "+u.name+" that the QP allows alone", link.Request(u.opcode, 8))
			allow(remoteRights &^ u.right)
			link.Denies("a remote "+u.name+" that the QP does not allow", link.Request(u.opcode, 8), denied,
				wire.Status_REM_INV_REQ_ERR)
		})
	}

	It("lets a region with no rights be sent from, and not read into", harness.ByDriver, func() {
		r := register(link.Sender.Host, 0, 64, with(0))
		link.Carry("a write from a region with no rights", r.local(link, traffic.Write, 0, 64))
		link.Denies("a read into a region without local write", r.local(link, traffic.Read, 0, 64),
			wire.Status_LOC_PROT_ERR)
	})

	It("fails a receive in a region without local write", harness.ByDriver, func() {
		r := register(link.Receiver.Host, 0, 400, with(wire.Access_REMOTE_READ))
		link.Receiver.PostThese(&wire.RecvRequest{Scatter: []*wire.Span{r.at(0, 400)}})
		link.Send(link.Message(400))
		link.Failed("a receive without local write fails", link.Receiver.Completions(1))
		link.Contains("bytes received without local write", 0, r.seen(0, 400))
	})

	It("serves no remote request of another PD", harness.ByDriver, func() {
		r := register(link.Receiver.WithNewPD(), 0, 64, asItIs)
		link.Denies("a write with the key of another PD", r.remote(link, traffic.Write, 0, 64), denied)
	})

	It("serves no local entry of another PD", harness.ByDriver, func() {
		r := register(link.Sender.WithNewPD(), 0, 64, asItIs)
		link.Denies("a write from the key of another PD", r.local(link, traffic.Write, 0, 64), wire.Status_LOC_PROT_ERR)
	})

	It("serves no key that differs in its tag", harness.ByDevice, func() {
		write := link.Write()
		write.Remote.KeyFlip = 0x80
		link.Denies("a write with another tag", write, denied)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-2",
	Statement: "A key reaches the first and the last byte of its region, and neither of their neighbours. Where a " +
		"receive's entry runs past its region and the message does not, the profile gives the outcome.",
	Source: "ibv_reg_mr(3) and InfiniBand Architecture 10.6.3.3",
}, func(lab *harness.Lab) {
	link := open(lab)
	// The region starts and ends within pages, whose other bytes the device can reach.
	const offset, length, part = 1001, 5003, 100
	sides := []struct {
		name     string
		in, over int64
	}{{"start", 0, -1}, {"end", length - part, length - part + 1}}

	for _, side := range sides {
		for _, u := range uses[:2] {
			It(fmt.Sprintf("bounds a remote %s at the region's %s", u.name, side.name), harness.ByDriver, func() {
				r := register(link.Receiver.Host, offset, length, asItIs)
				link.Carry("a remote request at the bound", r.remote(link, u.opcode, side.in, part))
				link.Denies("a remote request one byte over", r.remote(link, u.opcode, side.over, part), denied)
			})

			It(fmt.Sprintf("bounds the local entry of a %s at the region's %s", u.name, side.name), harness.ByDriver,
				func() {
					r := register(link.Sender.Host, offset, length, asItIs)
					link.Carry("a local entry at the bound", r.local(link, u.opcode, side.in, part))
					link.Denies("a local entry one byte over", r.local(link, u.opcode, side.over, part),
						wire.Status_LOC_PROT_ERR)
				})
		}

		It("bounds a receive at the region's "+side.name, harness.ByDriver, func() {
			r := register(link.Receiver.Host, offset, length, asItIs)
			link.Delivers(link.Receiver.PostThese(&wire.RecvRequest{Id: 1,
				Scatter: []*wire.Span{r.at(side.in, part)}})...)
			link.Must(0, &wire.Fill{Span: r.seen(side.over, part)})
			link.Receiver.PostThese(&wire.RecvRequest{Id: 2, Scatter: []*wire.Span{r.at(side.over, part)}})
			link.Send(link.Message(part))
			link.Failed("a receive one byte over fails", link.Receiver.Completions(1))
			link.Contains("bytes received outside the region", 0, r.seen(-1, 1), r.seen(length, 1))
		})
	}

	It("writes no packet of a long write that ends past the region", harness.ByDevice, func() {
		size := 3 * lab.Device().GetMtu()
		r := register(link.Receiver.Host, offset, uint64(size), asItIs)
		write := r.remote(link, traffic.Write, 1, size)
		// The packets before the last may rightly be written.
		write.Target = r.seen(int64(size), 1)
		link.Denies("a long write one byte over", write, denied)
	})

	runsPast := func(link *traffic.Link) {
		fails := *harness.Stated(lab, lab.Profile().ChecksWholeEntries)
		r := register(link.Receiver.Host, 0, 256, asItIs)
		link.Receiver.Inbox.PostThese(&wire.RecvRequest{Scatter: []*wire.Span{r.at(0, 1024)}})
		m := link.SendN(1)[0]
		if lab.Vendor("a receive whose entry runs past its region fails", link.Receiver.Next() != traffic.Success).
			To(Equal(fails)) && !fails {
			link.Contains("wrong bytes in such a receive", m.Seed, r.seen(0, m.Length))
		}
	}
	It("does as stated with a receive of a QP that runs past its region", harness.ByDevice, func() { runsPast(link) })
	It("does as stated with a receive of an SRQ that runs past its region", harness.ByDevice, traffic.NeedsSRQ, func() {
		runsPast(link.Receiver.NewSRQ().Connect(traffic.RC))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-3",
	Statement: "A registration is refused that has remote write or atomics without local write, or a flag that is " +
		"not defined. An optional flag is accepted, whether the driver knows it or not.",
	Source:    "ibv_reg_mr(3), and IB_UVERBS_ACCESS_OPTIONAL_RANGE in the kernel's ABI",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	try := func(access wire.Access) *wire.Result {
		return host.TryCreate(&wire.RegMr{Pd: host.PD, Length: 64, Access: uint32(access)})
	}

	It("refuses rights that need local write without it", harness.ByDriver, func() {
		for _, access := range []wire.Access{wire.Access_REMOTE_WRITE, wire.Access_REMOTE_ATOMIC} {
			host.Refused("register with "+access.String()+" alone", try(access|wire.Access_REMOTE_READ))
		}
	})

	It("refuses a flag that is not defined", harness.ByDriver, func() {
		host.Refused("register with an undefined flag", try(wire.Access_LOCAL_WRITE|1<<19))
	})

	It("accepts the optional flags", harness.ByDriver, func() {
		host.Accepted("register with relaxed ordering", try(wire.Access_LOCAL_WRITE|wire.Access_RELAXED_ORDERING))
		host.Accepted("register with an unknown optional flag", try(wire.Access_LOCAL_WRITE|1<<28))
	})
})
