package softdevice

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
)

// An Owner runs a device.
type Owner interface {
	// WithDevice calls use while nothing else touches the device.
	WithDevice(use func(*Device)) error
	// Reconfigure is the service's Configure.
	Reconfigure(*wire.DeviceSettings) error
}

type service struct {
	wire.UnimplementedSoftDeviceServer
	owner Owner
}

// NewService returns the device service of the owner's device.
func NewService(owner Owner) wire.SoftDeviceServer { return service{owner: owner} }

func (s service) Configure(_ context.Context, settings *wire.DeviceSettings) (*wire.Armed, error) {
	// A QP number has 24 bits.
	const fewest, most = 64, 1 << 24
	if entries := settings.GetTableEntries(); entries != 0 && (entries < fewest || entries > most) {
		return nil, status.Errorf(codes.InvalidArgument, "a table has from %d to %d entries, and not %d",
			fewest, most, entries)
	}
	return &wire.Armed{}, s.owner.Reconfigure(settings)
}

func (s service) Inspect(_ context.Context, request *wire.InspectRequest) (state *wire.DeviceState, err error) {
	err = s.owner.WithDevice(func(d *Device) {
		state = d.State()
		if request.GetTake() {
			d.violations, d.unmodelled = nil, nil
		}
	})
	return state, err
}

func (s service) Commands(context.Context, *wire.CommandsRequest) (taken *wire.CommandLog, err error) {
	err = s.owner.WithDevice(func(d *Device) {
		taken = &wire.CommandLog{Commands: d.commands.records, Forgotten: d.commands.forgotten}
		d.commands = log[*wire.Command]{}
	})
	return taken, err
}

func (s service) Packets(_ context.Context, request *wire.PacketsRequest) (packets *wire.PacketLog, err error) {
	err = s.owner.WithDevice(func(d *Device) { packets = d.packets(request) })
	return packets, err
}

func (s service) Refuse(_ context.Context, request *wire.RefuseRequest) (*wire.Armed, error) {
	var lacking error
	err := s.owner.WithDevice(func(d *Device) {
		if request.GetRefusal().GetDelayNs() != 0 && !d.canDelay {
			lacking = status.Error(codes.Unimplemented, "only an emulated device can delay a command")
		} else {
			d.Refuse(request.GetRefusal())
		}
	})
	return &wire.Armed{}, cmp.Or(err, lacking)
}

func (s service) Impair(_ context.Context, impairment *wire.Impairment) (*wire.Armed, error) {
	return &wire.Armed{}, s.owner.WithDevice(func(d *Device) { d.Impair(impairment) })
}

func (s service) Disrupt(_ context.Context, disruption *wire.Disruption) (*wire.Armed, error) {
	var refused error
	err := s.owner.WithDevice(func(d *Device) { refused = d.Disrupt(disruption) })
	return &wire.Armed{}, cmp.Or(err, refused)
}

func (s service) CountStrikes(_ context.Context, disruption *wire.Disruption) (*wire.Strikes, error) {
	strikes := &wire.Strikes{}
	return strikes, s.owner.WithDevice(func(d *Device) {
		if active := d.Active(disruption.GetKind()); active != nil {
			strikes.Count = active.Strikes
		}
	})
}

func (s service) EndDisruption(_ context.Context, disruption *wire.Disruption) (*wire.Strikes, error) {
	strikes := &wire.Strikes{}
	return strikes, s.owner.WithDevice(func(d *Device) { strikes.Count = d.End(disruption.GetKind()) })
}

// Refuse arms a refusal, or with nil disarms it.
func (d *Device) Refuse(refusal *wire.Refusal) { d.refusal = refusal }

// State returns a copy of what the device has recorded.
func (d *Device) State() *wire.DeviceState {
	state := &wire.DeviceState{
		Capabilities: d.Capabilities, Violations: slices.Clone(d.violations), Unmodelled: slices.Clone(d.unmodelled),
		Unchecked: slices.Clone(d.unchecked),
		LentPages: uint32(d.LentPages), Disruptions: slices.Sorted(maps.Keys(d.effects)),
	}
	for _, object := range d.objects {
		state.Objects = append(state.Objects, proto.CloneOf(object))
	}
	slices.SortFunc(state.Objects, func(a, b *wire.DeviceObject) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
	for _, t := range d.tables {
		state.Tables = append(state.Tables, &wire.ContextTable{
			Kind: t.kind, EntriesPerChunk: t.entriesPerChunk, ChunkBytes: t.entriesPerChunk * t.entryBytes,
			Chunks: slices.Sorted(maps.Keys(t.users)), Retains: t.retains,
		})
	}
	return state
}

func (d *Device) packets(request *wire.PacketsRequest) *wire.PacketLog {
	packets, room := &wire.PacketLog{Forgotten: d.flights.forgotten}, int(request.GetCaptureBytes())
	for _, flight := range slices.Backward(d.flights.records) {
		if qps := request.GetSourceQps(); len(qps) > 0 && !slices.Contains(qps, flight.GetPacket().GetSourceQp()) {
			continue
		}
		// What a packet's headers count for in a capture.
		const headerBytes = 128
		flight = proto.CloneOf(flight)
		payloadBytes := int(flight.GetPayloadBytes())
		room -= headerBytes + payloadBytes
		if request.GetCaptureBytes() == 0 {
			flight.Packet.Payload = nil
		} else if room < 0 || len(flight.GetPacket().GetPayload()) < payloadBytes {
			packets.Forgotten++
			continue
		}
		packets.Flights = append(packets.Flights, flight)
	}
	slices.Reverse(packets.Flights)
	return packets
}

// Impair replaces what is wrong with the link.
func (d *Device) Impair(impairment *wire.Impairment) {
	sent := map[uint32]uint32{}
	d.link.Staged = len(impairment.GetMishaps()) > 0 || impairment.GetSwitch() != nil
	d.link.Switch, d.link.Fate = impairment.GetSwitch(), func(packet *wire.Packet) (copies []time.Duration) {
		qp := packet.GetSourceQp()
		i := slices.IndexFunc(impairment.GetMishaps(), func(m *wire.Mishap) bool {
			return m.GetSourceQp() == qp && sent[qp] >= m.GetAfter() && sent[qp]-m.GetAfter() <= m.GetMore()
		})
		sent[qp]++
		if i < 0 {
			return nic.OnTime
		}
		for _, late := range impairment.GetMishaps()[i].GetLateNs() {
			copies = append(copies, time.Duration(late))
		}
		return copies
	}
}
