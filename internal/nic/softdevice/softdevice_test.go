package softdevice

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

const mr = wire.DeviceObject_MR

func newDevice() *Device {
	d := New(&nic.Link{Clock: &sim.World{}}, nil)
	d.AddTable(mr, 4, 64, false)
	return d
}

func TestTheDeviceNoticesWhatACorrectDriverNeverDoes(t *testing.T) {
	create := func(d *Device, number uint32) { d.Enter(&wire.DeviceObject{Kind: mr, Number: number}) }
	for want, act := range map[string]func(*Device){
		"mr number is given out twice":               func(d *Device) { create(d, 3) },
		"mr is created in a chunk that was not lent": func(d *Device) { create(d, 4) },
		"mr chunk is lent twice":                     func(d *Device) { d.EnterChunk(mr, 0) },
		"mr chunk is taken back while in use":        func(d *Device) { d.RemoveChunk(mr, 0) },
	} {
		g, d := NewWithT(t), newDevice()
		d.EnterChunk(mr, 0)
		create(d, 3)
		g.Expect(d.State().GetViolations()).To(BeEmpty())
		act(d)
		g.Expect(d.State().GetViolations()).To(HaveExactElements(HaveField("Title", want)))
	}
}

func TestARefusalFailsOneMatchingCommand(t *testing.T) {
	const destroy = wire.Command_DESTROY
	d := newDevice()
	d.Refuse(&wire.Refusal{Action: destroy, Kind: mr, After: 1})
	accepted := []bool{d.Command(wire.Command_LEND, mr, 0), d.Command(destroy, wire.DeviceObject_CQ, 0)}
	for number := range uint32(3) {
		accepted = append(accepted, d.Command(wire.Command_CREATE, mr, number), d.Command(destroy, mr, number))
	}
	NewWithT(t).Expect(accepted).To(Equal([]bool{true, true, true, true, true, false, true, true}))
}

func TestADisruptionStrikesOnceAtTheCommandThatItIsAimedAt(t *testing.T) {
	const timeout = wire.Disruption_COMMAND_TIMEOUT
	g, d, ended := NewWithT(t), newDevice(), 0
	aimed := &wire.Disruption{Kind: timeout, At: &wire.Refusal{Action: wire.Command_CREATE, After: 1}}
	g.Expect(d.Disrupt(aimed)).To(MatchError(ContainSubstring("this device has no command-timeout")))
	d.Offer(timeout, Effect{
		Strike: func(struck *Disruption) error { struck.Strikes++; return nil },
		End:    func(*Disruption) { ended++ },
	})
	g.Expect(d.Disrupt(&wire.Disruption{Kind: timeout})).To(MatchError(ContainSubstring("has to be aimed")))
	g.Expect(d.Disrupt(aimed)).To(Succeed())
	accepted := []bool{d.Command(wire.Command_LEND, mr, 0)}
	for number := range uint32(3) {
		accepted = append(accepted, d.Command(wire.Command_CREATE, mr, number))
	}
	g.Expect(accepted).To(Equal([]bool{true, true, false, true}))
	g.Expect([]uint64{d.End(timeout), d.End(timeout)}).To(Equal([]uint64{1, 0}))
	g.Expect(ended).To(Equal(1))
}

func TestAChunkMayGoOnceItsObjectsHave(t *testing.T) {
	d := newDevice()
	d.EnterChunk(mr, 0)
	d.Enter(&wire.DeviceObject{Kind: mr, Number: 1})
	d.Remove(mr, 1)
	d.RemoveChunk(mr, 0)
	NewWithT(t).Expect(d.State()).To(And(HaveField("Objects", BeEmpty()), HaveField("Violations", BeEmpty())))
}

func TestThePacketLogDropsPayloadsFirstAndSaysWhatItLeftOut(t *testing.T) {
	const sent, each = 40, 1 << 20
	g, d := NewWithT(t), newDevice()
	for psn := range uint32(sent) {
		d.link.Send(&wire.Packet{Psn: psn, Payload: make([]byte, each)})
	}
	g.Expect(d.packets(&wire.PacketsRequest{}).GetFlights()).
		To(And(HaveLen(sent), HaveEach(HaveField("Packet.Payload", BeEmpty()))))
	for room, whole := range map[uint32]int{3 * each: 2, 2 * sent * each: logPayloadBytes / each} {
		captured := d.packets(&wire.PacketsRequest{CaptureBytes: room})
		g.Expect(captured.GetForgotten()).To(BeEquivalentTo(sent - whole))
		g.Expect(captured.GetFlights()[whole-1].GetPacket()).
			To(And(HaveField("Psn", BeEquivalentTo(sent-1)), HaveField("Payload", HaveLen(each))))
	}
	for range logRecords {
		d.link.Record(&wire.Flight{})
	}
	g.Expect(d.packets(&wire.PacketsRequest{SourceQps: []uint32{1}}).GetForgotten()).To(BeEquivalentTo(sent))
}
