package nic

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const success, flushed = wire.Status_SUCCESS, wire.Status_WR_FLUSH_ERR

func rigOf(transport wire.QpType) (r *rig, sender, receiver *end) {
	r = newRig(rigConfig{transport: transport, reads: 1, credits: messageCredits})
	return r, r.ends[0], r.ends[1]
}

// filled allocates bytes of which none is 0.
func (r *rig) filled(length uint32) Entry {
	entry := r.allocate(length)
	for i := range r.bytes(entry) {
		r.bytes(entry)[i] = byte(1 + (r.used+uint64(i))%251)
	}
	return entry
}

// message is a signalled request, which as a datagram is for the rig's second QP.
func message(opcode wire.Opcode, local, remote Entry) Send {
	return Send{Opcode: opcode, Signaled: true, Local: []Entry{local}, Remote: remote, DestinationQP: 1, QKey: rigKey}
}

func (e *end) expect(entry Entry) Entry {
	e.receives = append(e.receives, Recv{Local: []Entry{entry}})
	return entry
}

func TestUCDropsWhatIsBrokenAndGoesOn(t *testing.T) {
	g := NewWithT(t)
	r, sender, receiver := rigOf(wire.QpType_UC)
	const length = 3 * rigMTU
	sender.post(message(wire.Opcode_SEND, r.filled(1), Entry{}), message(wire.Opcode_RDMA_WRITE, r.filled(1), Entry{}))
	r.idle()
	r.flights = nil
	r.link.Fate = func(*wire.Packet) []time.Duration {
		if len(r.flights) == 1 {
			return nil
		}
		return OnTime
	}
	room, whole := receiver.expect(r.allocate(length)), r.filled(length)
	sender.post(message(wire.Opcode_SEND, r.filled(length), Entry{}), message(wire.Opcode_SEND, whole, Entry{}))
	r.idle()
	g.Expect(sender.statuses()).To(HaveExactElements(success, success, success, success))
	g.Expect(receiver.statuses()).To(HaveExactElements(success))
	g.Expect(r.bytes(room)).To(Equal(r.bytes(whole)))
	g.Expect(r.flights).To(HaveLen(6), "nothing is acknowledged or repeated")
	g.Expect(receiver.events).To(BeEmpty())
}

func TestSQDEndsWhatHasBegunAndHoldsTheRest(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	sender.post(emptyWrite)
	r.world.Run(rigTimeout, func() bool { return len(r.flights) > 0 })
	g.Expect(sender.qp.Modify(&wire.ModifyQp{State: wire.QpState_SQD, NotifyDrained: new(true)})).To(BeTrue())
	g.Expect(sender.qp.Draining()).To(BeTrue())
	g.Expect(sender.events).To(BeEmpty())
	sender.post(emptyWrite)
	r.idle()
	g.Expect(sender.events).To(HaveExactElements(wire.EventType_SQ_DRAINED))
	g.Expect(sender.completions).To(HaveLen(1))
	sender.qp.Modify(&wire.ModifyQp{State: wire.QpState_RTS})
	r.idle()
	g.Expect(sender.statuses()).To(HaveExactElements(success, success))
}

func TestSQEFlushesSendsAndStillReceives(t *testing.T) {
	g := NewWithT(t)
	r, sender, peer := rigOf(wire.QpType_UC)
	r.nic.config.HasSQE = true
	sender.expect(r.allocate(8))
	sender.post(message(wire.Opcode_SEND, Entry{Length: 1}, Entry{}), emptyWrite)
	r.idle()
	g.Expect(sender.qp.State()).To(Equal(wire.QpState_SQE))
	sender.post(emptyWrite)
	peer.post(message(wire.Opcode_SEND, r.filled(8), Entry{}))
	r.idle()
	g.Expect(sender.qp.Modify(&wire.ModifyQp{State: wire.QpState_RTS})).To(BeTrue())
	sender.post(emptyWrite)
	r.idle()
	g.Expect(sender.statuses()).To(HaveExactElements(wire.Status_LOC_PROT_ERR, flushed, flushed, success, success))
}

const windowKey = 99

// bind registers a window for remote writes, and returns its bytes under its key.
func (r *rig) bind(change func(*Region)) Entry {
	over := r.allocate(8)
	window, _ := r.nic.Part(rigPD, rigKey, over.Address, uint64(over.Length), 0)
	window.Access = allAccess
	change(&window)
	r.nic.Register(windowKey, window)
	over.Key = windowKey
	return over
}

func TestAWindowGivesOnlyItsOwnBytesToItsOwnQP(t *testing.T) {
	const denied = wire.Status_REM_ACCESS_ERR
	for name, c := range map[string]struct {
		qp     uint32
		change func(*rig, *Send)
		status wire.Status
	}{
		"as it was bound":    {1, func(*rig, *Send) {}, success},
		"on another QP":      {2, func(*rig, *Send) {}, denied},
		"one byte over":      {0, func(_ *rig, s *Send) { s.Remote.Address++ }, denied},
		"without its region": {0, func(r *rig, _ *Send) { r.nic.Deregister(rigKey) }, denied},
		"as a local key": {0, func(_ *rig, s *Send) { s.Inline, s.Local = nil, []Entry{s.Remote} },
			wire.Status_LOC_PROT_ERR},
	} {
		r, sender, _ := rcRig()
		r.allocate(100)
		over := r.bind(func(window *Region) { window.QP = c.qp })
		write := Send{Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Inline: []byte("8 bytes!"), Remote: over}
		c.change(r, &write)
		sender.post(write)
		r.idle()
		NewWithT(t).Expect(sender.statuses()).To(HaveExactElements(c.status), name)
		arrived := string(r.bytes(over)) == "8 bytes!"
		NewWithT(t).Expect(arrived).To(Equal(c.status == success), name)
	}
}

func TestAWindowNeedsItsRegionsBytesRightsAndPD(t *testing.T) {
	r, _, _ := rcRig()
	binds := func(pd uint32, length int, rights uint32) bool {
		_, ok := r.nic.Part(pd, rigKey, rigAddress, uint64(length), rights)
		return ok
	}
	all := len(r.memory)
	NewWithT(t).Expect([]bool{binds(rigPD, all, allAccess), binds(rigPD+1, all, 0), binds(rigPD, all+1, 0),
		binds(rigPD, all, RightsToBind(0))}).To(HaveExactElements(true, false, false, false))
}

func TestOnlyAKeyThatAllowsItIsInvalidated(t *testing.T) {
	for opcode, refusal := range map[wire.Opcode]wire.Status{
		wire.Opcode_LOCAL_INV: wire.Status_MW_BIND_ERR, wire.Opcode_SEND_WITH_INV: wire.Status_REM_ACCESS_ERR,
	} {
		g, told := NewWithT(t), 0
		r, sender, receiver := rcRig()
		over := r.bind(func(window *Region) { window.Invalidated = func() { told++ } })
		receiver.expect(r.allocate(1))
		receiver.expect(r.allocate(1))
		sender.post(message(opcode, r.filled(1), over), message(opcode, r.filled(1), Entry{Key: rigKey}))
		r.idle()
		g.Expect(sender.statuses()).To(HaveExactElements(success, refusal))
		g.Expect(told).To(Equal(1))
		g.Expect(r.nic.regions).To(And(HaveLen(1), HaveKey(uint32(rigKey))))
		if opcode == wire.Opcode_SEND_WITH_INV {
			g.Expect(receiver.completions[0].GetInvalidatedKey()).To(BeEquivalentTo(windowKey))
		}
	}
}

func TestAGroupReachesEachMemberOnce(t *testing.T) {
	g := NewWithT(t)
	r, first, second := rigOf(wire.QpType_UD)
	send := message(wire.Opcode_SEND, r.filled(8), Entry{})
	send.Group = []byte("group")
	arrivals := func() []int {
		for _, e := range r.ends {
			e.receives = nil
			e.expect(r.allocate(ops.GRHBytes + 8))
			e.expect(r.allocate(ops.GRHBytes + 8))
		}
		first.post(send)
		r.idle()
		return []int{2 - len(first.receives), 2 - len(second.receives)}
	}
	first.qp.Join(send.Group)
	second.qp.Join(send.Group)
	second.qp.Join(send.Group)
	g.Expect(arrivals()).To(HaveExactElements(1, 1))
	g.Expect([]bool{second.qp.Leave(send.Group), second.qp.Leave(send.Group)}).To(HaveExactElements(true, false))
	g.Expect(arrivals()).To(HaveExactElements(1, 0))
	first.qp.Destroy()
	g.Expect(r.nic.Groups()).To(BeZero())
}

func TestShortDataComesInTheCompletionAlone(t *testing.T) {
	const most = 32
	for _, length := range []uint32{most, most + 1} {
		g := NewWithT(t)
		r, sender, receiver := rcRig()
		sender.qp.InlineResponses, receiver.qp.InlineReceives = most, most
		source, room, fetched := r.filled(length), receiver.expect(r.allocate(length)), r.allocate(length)
		sender.post(message(wire.Opcode_RDMA_READ, fetched, source), message(wire.Opcode_SEND, source, Entry{}))
		r.idle()
		for entry, e := range map[Entry]*end{fetched: sender, room: receiver} {
			completion := e.completions[0]
			if length == most {
				g.Expect(completion.Data).To(Equal(r.bytes(source)))
				g.Expect(r.bytes(entry)).To(HaveEach(BeZero()))
			} else {
				g.Expect(completion.Data).To(BeEmpty())
				g.Expect(r.bytes(entry)).To(Equal(r.bytes(source)))
			}
		}
	}
}
