package stress

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// ask calls the device service, and reports whether that has the call.
func (p *player) ask(request func(context.Context, wire.SoftDeviceClient) error) bool {
	device := p.lab.Info().SoftDevice
	if device == nil {
		return false
	}
	if p.catchUp(); p.ended() {
		return false
	}
	ctx, cancel := p.lab.Info().Deadline(0)
	defer cancel()
	err := request(ctx, device)
	if status.Code(err) != codes.Unimplemented {
		p.err = err
	}
	return err == nil
}

func (p *player) deviceState() (state *wire.DeviceState) {
	p.ask(func(ctx context.Context, device wire.SoftDeviceClient) (err error) {
		state, err = device.Inspect(ctx, &wire.InspectRequest{})
		return err
	})
	return state
}

func (p *player) checkCapabilities(x *deviceContext) {
	if state := p.deviceState(); state != nil {
		p.require(slices.Contains(state.GetCapabilities(),
			wire.FeaturePacketCredits) == x.device.Advertises(wire.FeaturePacketCredits),
			"the library does not report the device's packet credits as they are",
			"the device has %v, and the library reports %v", state.GetCapabilities(), x.device.GetFeatures())
	}
}

// checkDeviceView compares the QPs as the device has them with what they were asked to be.
func (p *player) checkDeviceView() {
	if p.live > fewObjects {
		return
	}
	views := map[uint32]*wire.DeviceObject{}
	for _, view := range p.deviceState().GetObjects() {
		if view.GetKind() == wire.DeviceObject_QP {
			views[view.GetNumber()] = view
		}
	}
	for _, made := range p.made {
		// A device may learn of a QP only when that leaves RESET.
		if q, ok := made.(*qp); ok && !q.gone && views[q.number] != nil && q.state != wire.QpState_RESET {
			view := views[q.number]
			p.require(view.GetPacketCredits() == q.asked.GetPacketCredits(),
				"a QP has another credit mode than it was asked for", "#%d: %v", q.handle, view)
			p.require(!q.buffer.pooled || view.GetDirectWqes() == 0, "a DCA QP writes requests straight to the device",
				"#%d: %v", q.handle, view)
		}
	}
}

// longestDelay is far below any driver's timeout for a command, and any QP's for an answer.
const longestDelay = 200 * time.Millisecond

func (p *player) delayCommand(delay *wire.Refusal) bool {
	late := time.Duration(delay.GetDelayNs())
	if late <= 0 || late > longestDelay || !p.ask(func(ctx context.Context, device wire.SoftDeviceClient) error {
		_, err := device.Refuse(ctx, &wire.RefuseRequest{Refusal: delay})
		return err
	}) {
		return false
	}
	p.delay = late
	return true
}

// impair keeps to what a sound link must survive: few losses, and packets that are late by less than a timeout.
func (p *player) impair(mishap *wire.Mishap) bool {
	q := find[*qp](p, mishap.GetSourceQp())
	const mostMishaps = 2
	if q == nil || q.partner == nil || p.lab.Info().SoftDevice == nil || len(p.mishaps) >= mostMishaps ||
		(mishap.GetMore() > 0 && len(mishap.GetLateNs()) == 0) ||
		slices.ContainsFunc(mishap.GetLateNs(), func(late int64) bool {
			return late < 0 || late > int64(longestDelay)
		}) {
		return false
	}
	p.catchUp()
	// It replaces the last, whose count of packets would otherwise start again.
	p.mishaps = append(p.mishaps,
		&wire.Mishap{SourceQp: q.number, After: mishap.GetAfter(), More: mishap.GetMore(), LateNs: mishap.GetLateNs()})
	return p.ask(func(ctx context.Context, device wire.SoftDeviceClient) error {
		_, err := device.Impair(ctx, &wire.Impairment{Mishaps: p.mishaps[len(p.mishaps)-1:]})
		return err
	})
}
