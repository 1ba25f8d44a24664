package measure

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	flows = 4
	// slowdown is that of the switch, against the port.
	slowdown = 8
	// Each series holds the other's quantity at these. The buffer just holds the grants of the flows.
	usualKiB, usualBuffer = 256, 64
)

var creditModes = []struct {
	name    string
	packets bool
}{{"message credits", false}, {"packet credits", true}}

func measureCredits(s *study) {
	if !s.has(s.device, wire.FeaturePacketCredits) || !s.has(s.receiving, wire.FeaturePacketCredits) {
		return
	}
	sizes, method := []int{4, 16, 64, 256, 1024}, fmt.Sprintf(
		"%d connections each write one message at the same time, and wait for all to complete before the next.", flows)
	if !s.soft {
		measureGoodputAlone(s, sizes, method)
		return
	}
	method += fmt.Sprintf(" They share a switch that is %d times slower than the port.", slowdown)
	measureThroughSwitch(s, axis{
		name: "size", against: "message KiB", at: sizes,
		method: fmt.Sprintf("%s It holds %d packets.", method, usualBuffer),
		load:   func(kib int) (int, int) { return kib, usualBuffer },
	})
	measureThroughSwitch(s, axis{
		name: "buffer", against: "switch buffer, packets", at: []int{16, 32, 64, 128, 256, 512},
		method: fmt.Sprintf("%s Each message has %d KiB.", method, usualKiB),
		load:   func(packets int) (int, int) { return usualKiB, packets },
	})
}

// measureGoodputAlone is for an adapter, whose packets verbs cannot see.
func measureGoodputAlone(s *study, sizes []int, method string) {
	notes := []string{method, "Verbs show neither drops nor retransmissions, and the switch is whatever the lab has."}
	if !s.hasPeer {
		notes = append(notes, "Both ends are on one port, so no switch is in the way. Give --peer to cross one.")
	}
	goodput := s.timing("goodput-by-size", "Goodput, by message size", "message KiB", "Gb/s", notes...)
	for _, mode := range creditModes {
		s.series(plan{name: mode.name, at: sizes, charts: []*report.Measurement{goodput}}, func(t *trial, kib int) {
			// 67 ms, as applications usually have it.
			const ackTimeout, rounds = 14, 500
			t.record(goodput, mode.name, newIncast(t, mode.packets, kib, ackTimeout).carry(rounds))
		})
	}
}

// An axis is the quantity that a series through the switch varies.
type axis struct {
	name, against, method string
	at                    []int
	load                  func(x int) (messageKiB, bufferPackets int)
}

func measureThroughSwitch(s *study, a axis) {
	const share = "per 100 delivered"
	drops := s.chart("drops-by-"+a.name, "Packets that the switch drops, by "+a.name, a.against, share, a.method)
	resent := s.chart("retransmissions-by-"+a.name, "Packets that are sent again, by "+a.name, a.against, share,
		"The same trials. A loss costs all that was sent after it.")
	goodput := s.timing("goodput-by-"+a.name, "Goodput, by "+a.name, a.against, "Gb/s",
		"The same trials. A loss that no later packet reveals costs a timeout of 4 ms.")
	charts := []*report.Measurement{drops, resent, goodput}
	for _, chart := range charts {
		chart.Caveats = slices.Insert(chart.Caveats, 0, report.Assumed)
	}
	for _, mode := range creditModes {
		s.series(plan{name: mode.name + " by " + a.name, at: a.at, charts: charts}, func(t *trial, x int) {
			const ackTimeout, rounds = 10, 4
			kib, buffer := a.load(x)
			in := newIncast(t, mode.packets, kib, ackTimeout)
			senders := lists.Map(in.senders, func(q qp) uint32 { return q.number })
			bottleneck := &wire.Switch{BufferPackets: uint32(buffer), Slowdown: slowdown, SourceQps: senders}
			askDevice(t, wire.SoftDeviceClient.Impair, &wire.Impairment{Switch: bottleneck})
			t.record(goodput, mode.name, in.carry(rounds))
			log := askDevice(t, wire.SoftDeviceClient.Packets, &wire.PacketsRequest{SourceQps: senders})
			if log.GetForgotten() > 0 {
				t.fail(noRoom{fmt.Errorf("the device's packet log lost %d entries", log.GetForgotten())})
			}
			dropped, repeated := losses(log.GetFlights())
			t.record(drops, mode.name, dropped)
			t.record(resent, mode.name, repeated)
		})
	}
}

// losses gives the packets that were dropped and those that were repeats, for each 100 distinct ones.
func losses(flights []*wire.Flight) (dropped, repeated float64) {
	type identity struct{ qp, psn uint32 }
	distinct := map[identity]bool{}
	for _, flight := range flights {
		distinct[identity{flight.GetPacket().GetSourceQp(), flight.GetPacket().GetPsn()}] = true
		if flight.GetDroppedBySwitch() {
			dropped++
		}
	}
	needed := float64(len(distinct))
	return 100 * dropped / needed, 100 * (float64(len(flights)) - needed) / needed
}

// An incast is connections that write to one receiver at once.
type incast struct {
	end
	cq      wire.Handle
	senders []qp
	write   *wire.SendRequest
}

func newIncast(t *trial, packetCredits bool, kib int, ackTimeout uint32) incast {
	in, to := incast{end: t.open(nil)}, t.openReceiving()
	in.cq = in.newCQ(flows, 0)
	newFlows := func(e end, cq wire.Handle) []qp {
		request := e.rc(cq, 1)
		request.PacketCredits = packetCredits
		return e.newQPs(flows, request)
	}
	in.senders = newFlows(in.end, in.cq)
	receivers := newFlows(to, to.newCQ(flows, 0))
	path := t.path()
	path.AckTimeout = ackTimeout
	to.connect(receivers, in.end, in.senders, path)
	in.connect(in.senders, to, receivers, path)

	source := in.create(in.region(kib * kibibyte))
	sink := to.run(t.creates(1, to.region(kib*kibibyte))...)[0]
	in.write = &wire.SendRequest{
		Opcode: wire.Opcode_RDMA_WRITE, Signaled: true,
		Gather:  []*wire.Span{{Mr: source, Length: uint32(kib * kibibyte)}},
		Foreign: &wire.ForeignMemory{Address: sink.GetAddress(), Key: sink.GetKey()},
	}
	return in
}

// carry returns the goodput in Gb/s.
func (in incast) carry(rounds int) float64 {
	post := &wire.PostSend{Requests: []*wire.SendRequest{in.write}}
	posts := lists.Map(in.senders, func(q qp) *wire.Op { return wire.On(q.handle, post) })
	took := in.timed(slices.Repeat(append(posts, in.poll(in.cq, flows)), rounds))
	return 8 * float64(rounds*flows) * float64(in.write.GetGather()[0].GetLength()) / float64(took.Nanoseconds())
}
