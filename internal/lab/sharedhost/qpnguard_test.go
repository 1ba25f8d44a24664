package sharedhost

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A guarded pair of machines grants everything. Each has a process, and gives a QP its handle for its number.
type guarded struct {
	*WithT
	*QPNGuard
	// ends lists the destroys and the moves to ERR, in order.
	ends []string
	// status is that of the one completion that each poll finds.
	status wire.Status
}

const (
	sender, receiver, openedContext, allocatedPD, taskHandle = 1, 2, 10, 11, 12
	here, there                                              = "here", "there"
)

func portOf(process string) *wire.Address { return &wire.Address{Gid: []byte(process)} }

func newGuarded(t *testing.T) *guarded {
	f := &guarded{WithT: NewWithT(t)}
	f.QPNGuard = NewQPNGuard(func(process string, ops []*wire.Op) (results []*wire.Result, _ error) {
		for _, op := range ops {
			result := &wire.Result{}
			switch {
			case op.GetCreateQp() != nil:
				result.Value = &wire.Result_Qp{Qp: &wire.Qp{Number: op.GetHandle()}}
			case op.GetPoll() != nil:
				entries := []*wire.Completion{{QpNumber: sender, Status: f.status}}
				result.Value = &wire.Result_Completions{Completions: &wire.Completions{Entries: entries}}
			case op.GetDestroy() != nil:
				f.ends = append(f.ends, fmt.Sprint(process, " destroys ", op.GetHandle()))
			case op.GetModifyQp().GetState() == wire.QpState_ERR:
				f.ends = append(f.ends, fmt.Sprint(process, " stops ", op.GetHandle()))
			}
			results = append(results, result)
		}
		return results, nil
	}, portOf)
	return f
}

func (f *guarded) must(process string, ops ...*wire.Op) {
	f.Expect(f.Execute(process, ops)).To(HaveLen(len(ops)))
}

func (f *guarded) refuses(ops ...*wire.Op) {
	_, err := f.Execute(here, ops)
	f.Expect(err).To(MatchError(errStray))
}

func newQP(handle wire.Handle) *wire.Op     { return wire.On(handle, &wire.CreateQp{}) }
func destroyOf(handle wire.Handle) *wire.Op { return wire.On(handle, &wire.Destroy{}) }
func byNumber(number uint32) *wire.QpRef    { return &wire.QpRef{By: &wire.QpRef_Number{Number: number}} }

func aim(at string, peer *wire.QpRef) *wire.Op {
	return wire.On(sender, &wire.ModifyQp{State: wire.QpState_RTR, Address: portOf(at), Peer: peer})
}

func post(request *wire.SendRequest) *wire.Op {
	return wire.On(sender, &wire.PostSend{Requests: []*wire.SendRequest{request}})
}

var (
	signalled, unsignalled = post(&wire.SendRequest{Signaled: true}), post(&wire.SendRequest{})
	polled                 = wire.On(20, &wire.Poll{})
)

func TestASenderIsStoppedBeforeItsPeerIsDestroyedUnlessItIsIdle(t *testing.T) {
	for name, c := range map[string]struct {
		work    []*wire.Op
		stopped bool
	}{
		"it never sent":          {nil, false},
		"its send has completed": {[]*wire.Op{unsignalled, signalled, polled}, false},
		"it was reset": {[]*wire.Op{signalled,
			wire.On(sender, &wire.ModifyQp{State: wire.QpState_RESET})}, false},
		"its send has not completed":   {[]*wire.Op{signalled}, true},
		"one of two has completed":     {[]*wire.Op{signalled, signalled, polled}, true},
		"its last send is unsignalled": {[]*wire.Op{signalled, unsignalled, polled}, true},
		"a task sends":                 {[]*wire.Op{task(taskHandle, signalled), polled}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newGuarded(t)
			f.must(here, append(append([]*wire.Op{newQP(sender), newQP(receiver), aim(here, wire.QP(receiver))},
				c.work...), destroyOf(receiver))...)
			want := []string{"here destroys 2"}
			if c.stopped {
				want = []string{"here stops 1", "here destroys 2"}
			}
			f.Expect(f.ends).To(Equal(want))
		})
	}
}

func TestASenderOnAnotherMachineIsStoppedHoweverItsPeerEnds(t *testing.T) {
	for name, end := range map[string]func(*guarded){
		"destroyed":          func(f *guarded) { f.must(there, destroyOf(receiver)) },
		"its context closed": func(f *guarded) { f.must(there, destroyOf(openedContext)) },
		"its process killed": func(f *guarded) { f.Expect(f.BeforeKill(there)).To(Succeed()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newGuarded(t)
			f.must(there, wire.On(openedContext, &wire.Open{}), wire.On(allocatedPD,
				&wire.AllocPd{Context: openedContext}), wire.On(receiver, &wire.CreateQp{Pd: allocatedPD}))
			f.must(here, newQP(sender), newQP(receiver), aim(there, byNumber(receiver)), signalled, destroyOf(receiver))
			f.Expect(f.ends).To(HaveExactElements("here destroys 2"), "that QP only has the same number")
			end(f)
			f.Expect(f.ends[1]).To(Equal("here stops 1"))
		})
	}
}

func TestASenderThatDoesNotOutlastItsPeerKeepsItsWorkInFlight(t *testing.T) {
	f, inPD := newGuarded(t), &wire.CreateQp{Pd: allocatedPD}
	f.must(here, newQP(sender), aim(here, wire.QP(sender)), signalled, destroyOf(sender))
	f.must(here, newQP(sender), newQP(receiver), aim(here, wire.QP(receiver)), signalled, destroyOf(sender),
		destroyOf(receiver))
	f.must(here, wire.On(openedContext, &wire.Open{}), wire.On(allocatedPD, &wire.AllocPd{Context: openedContext}),
		wire.On(sender, inPD), wire.On(receiver, inPD), aim(here, wire.QP(receiver)), signalled,
		destroyOf(openedContext))
	f.must(here, newQP(sender), newQP(receiver), aim(here, wire.QP(receiver)), signalled)
	f.Expect(f.BeforeKill(here)).To(Succeed())
	f.Expect(f.ends).To(HaveExactElements("here destroys 1", "here destroys 1", "here destroys 2", "here destroys 10"))
}

func TestNobodyJudgesASenderThatWasStopped(t *testing.T) {
	f, query := newGuarded(t), wire.On(sender, &wire.QueryQp{})
	f.must(here, newQP(sender), newQP(receiver), aim(here, wire.QP(receiver)), signalled, destroyOf(receiver), polled)
	f.refuses(query)
	f.refuses(signalled)
	f.must(here, wire.On(sender, &wire.ModifyQp{State: wire.QpState_RESET}), query, destroyOf(sender))
	f.status = wire.Status_WR_FLUSH_ERR
	f.refuses(polled)
}

func TestNothingIsSentToANumberThatIsNotOurs(t *testing.T) {
	f, reset := newGuarded(t), wire.On(sender, &wire.ModifyQp{State: wire.QpState_RESET})
	f.refuses(newQP(sender), newQP(receiver), aim(here, wire.QP(receiver)), destroyOf(receiver), signalled)
	f.refuses(task(taskHandle, signalled))
	f.refuses(reset, aim(here, byNumber(77)), signalled)
	f.must(here, reset, aim(here, wire.QP(sender)), signalled, reset)

	datagram := post(&wire.SendRequest{Datagram: &wire.Datagram{Qp: byNumber(receiver)}})
	f.must(there, newQP(receiver))
	f.must(here, datagram)
	f.must(there, destroyOf(receiver))
	f.refuses(datagram)
}
