package lab

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Profile is the plugin's.
func (m *Model) Profile() *wire.Profile { return cmp.Or(m.profile, &wire.Profile{}) }

// Profile is the plugin's.
func (l *Real) Profile() *wire.Profile { return cmp.Or(l.profile, &wire.Profile{}) }

// findRC notes in the lab's device if that lacks RC, which only the profile or an attempt can tell.
func findRC(l oldLab) error {
	device, stated := l.Device(), l.Profile().RcQp
	refusal := l.Profile().GetRcQp()
	if stated == nil {
		const context, pd, cq, qp = 1, 2, 3, 4
		ops := wire.StopOnFailure(
			wire.On(context, &wire.Open{Device: device.GetName()}), wire.On(pd, &wire.AllocPd{Context: context}),
			wire.On(cq, &wire.CreateCq{Context: context, Entries: 1}),
			wire.On(qp, &wire.CreateQp{Pd: pd, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
				Cap: &wire.QpCap{MaxSendWr: 1, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1}}))
		results, err := l.Execute(Main, ops)
		if err != nil {
			return err
		}
		// Any other failure is for a spec to report.
		if len(results) == len(ops) && results[len(ops)-1].ShowsLack(nil) {
			refusal = results[len(ops)-1].Cause()
		}
		gone := &wire.Destroy{IfPresent: true}
		if _, err := l.Execute(Main,
			[]*wire.Op{wire.On(qp, gone), wire.On(cq, gone), wire.On(pd, gone), wire.On(context, gone)}); err != nil {
			return err
		}
	}
	if refusal != wire.Errno_OK {
		if device.Lacks == nil {
			device.Lacks = map[string]string{}
		}
		device.Lacks[wire.FeatureRC] = "it refuses an RC QP with " + refusal.String()
	}
	return nil
}
