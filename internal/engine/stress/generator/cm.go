package generator

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// cmPatience is ample on the slowest target, on which a file may be replayed.
const cmPatience = 10 * time.Second

// useManager has rdma_cm reject one connection and make another, with traffic between their steps. That one may
// stay, for a kill or the teardown to meet.
func (g *Generator) useManager() {
	if g.Shared || g.Phase.LowMemory || g.linkWasHit || !g.Device.Advertises(wire.FeatureCM) {
		return
	}
	context := g.newHandle()
	if !g.do(context, &wire.Open{Cm: true}) {
		return
	}
	hears := func(id wire.Handle) {
		if g.oneIn(4) {
			g.exchange()
		}
		g.do(id, &wire.GetCmEvent{TimeoutNs: int64(cmPatience)})
	}
	newQP := func() *wire.CmParams {
		qp := g.newQP(g.qpRequest(wire.QpType_RC))
		return &wire.CmParams{Qp: handleOf(qp, qp != nil)}
	}
	for _, accepts := range []bool{false, true} {
		listener, client, server := g.newHandle(), g.newHandle(), g.newHandle()
		g.do(listener, &wire.CreateCmId{Context: context})
		g.do(listener, &wire.CmBind{})
		g.do(listener, &wire.CmListen{})
		g.do(client, &wire.CreateCmId{Context: context})
		timeout := uint32(cmPatience.Milliseconds())
		g.do(client, &wire.CmResolveAddr{To: &wire.CmAddress{PortOf: listener}, TimeoutMs: timeout})
		hears(client)
		g.do(client, &wire.CmResolveRoute{TimeoutMs: timeout})
		hears(client)
		g.do(client, &wire.CmConnect{Params: newQP()})
		g.do(server, &wire.GetCmRequest{Context: context, Listener: listener, TimeoutNs: int64(cmPatience)})
		if accepts {
			g.do(server, &wire.CmAccept{Params: newQP()})
			hears(client)
			g.do(client, &wire.CmEstablish{})
			hears(server)
			if g.oneIn(4) {
				return
			}
			g.do(client, &wire.CmDisconnect{})
			hears(server)
			g.do(server, &wire.CmDisconnect{})
		} else {
			g.do(server, &wire.CmReject{})
		}
		hears(client)
		for _, i := range g.Perm(3) {
			g.destroy([]wire.Handle{listener, client, server}[i])
		}
	}
	g.destroy(context)
}
