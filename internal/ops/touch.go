package ops

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// CommandTimeout is more than a driver waits for a command of our emulated devices, with its attempts to recover that.
const CommandTimeout = 20 * time.Second

// Touches returns calls that a program which has not heard of a disruption might still make on its objects. Each may
// fail. scratch is a handle that is free, and is so again afterwards.
func Touches[S any](objects []*Object[S], scratch wire.Handle) (calls []*wire.Op) {
	// A crowd has thousands that are alike.
	const mostOfAKind = 8
	seen := map[wire.Object_Kind]int{}
	for _, o := range objects {
		if seen[o.Kind]++; seen[o.Kind] > mostOfAKind || o.Retired {
			continue
		}
		for _, verb := range touchesOf(o.Kind, o.Handle) {
			if op := wire.On(scratch, verb); op.Creates() {
				calls = append(calls, op, wire.On(scratch, &wire.Destroy{IfPresent: true}))
			} else {
				calls = append(calls, wire.On(o.Handle, verb))
			}
		}
	}
	return calls
}

func touchesOf(kind wire.Object_Kind, handle wire.Handle) []wire.Verb {
	const few, page = 16, 4096
	return map[wire.Object_Kind][]wire.Verb{
		wire.Object_QP:      {&wire.QueryQp{}, &wire.ModifyQp{State: wire.QpState_ERR}},
		wire.Object_SRQ:     {&wire.QuerySrq{}, &wire.ModifySrq{Limit: new(uint32(0))}},
		wire.Object_CQ:      {&wire.Poll{Count: few}},
		wire.Object_PD:      {&wire.RegMr{Pd: handle, Length: page}},
		wire.Object_CONTEXT: {&wire.AllocPd{Context: handle}, &wire.CreateCq{Context: handle, Entries: few}},
	}[kind]
}
