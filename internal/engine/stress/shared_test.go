package stress

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A watchedMachine is the model in the guise of a machine. It counts each time
// that a QP is in RTS while its peer's number is free for anyone to take.
type watchedMachine struct {
	lab.Lab
	dedicated bool
	qps       map[wire.Handle]*watchedQP
	exposures int
}

type watchedQP struct {
	process string
	number  uint32
	state   wire.QpState
	peer    *watchedQP
	gone    bool
}

func (w *watchedMachine) Info() lab.Info {
	info := w.Lab.Info()
	info.Stack = report.Stack{Machines: []report.Machine{{Dedicated: w.dedicated}}}
	return info
}

func (w *watchedMachine) Begin(seed uint64, settings *wire.DeviceSettings) error {
	w.qps = map[wire.Handle]*watchedQP{}
	return w.Lab.Begin(seed, settings)
}

func (w *watchedMachine) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	results, err := w.Lab.Execute(process, ops)
	for i, result := range results {
		if !result.Failed() {
			w.follow(process, ops[i], result)
		}
	}
	return results, err
}

func (w *watchedMachine) follow(process string, op *wire.Op, result *wire.Result) {
	switch q, modify := w.qps[op.GetHandle()], op.GetModifyQp(); {
	case op.GetStart() != nil:
		for _, inner := range op.GetStart().GetOps() {
			w.follow(process, inner, nil)
		}
	case op.GetCreateQp() != nil:
		w.qps[op.GetHandle()] = &watchedQP{process: process, number: result.GetQp().GetNumber()}
	case q == nil:
	case op.GetDestroy() != nil:
		w.end(func(other *watchedQP) bool { return other == q })
	case modify != nil:
		q.state = modify.GetState()
		if q.state == wire.QpState_RTR {
			q.peer = w.qps[modify.GetPeer().GetHandle()]
			for _, other := range w.qps {
				if number := modify.GetPeer().GetNumber(); number != 0 && number == other.number && !other.gone {
					q.peer = other
				}
			}
		} else if q.state == wire.QpState_RTS && q.peer != nil && q.peer.gone {
			w.exposures++
		}
	}
}

func (w *watchedMachine) end(chosen func(*watchedQP) bool) {
	for _, q := range w.qps {
		if !q.gone && !chosen(q) && q.state == wire.QpState_RTS && q.peer != nil && chosen(q.peer) {
			w.exposures++
		}
	}
	for _, q := range w.qps {
		q.gone = q.gone || chosen(q)
	}
}

func (w *watchedMachine) Faults() lab.Faults {
	faults := w.Lab.Faults()
	faults.Kill = func(process string) func() {
		w.end(func(q *watchedQP) bool { return q.process == process })
		return w.Lab.Faults().Kill(process)
	}
	faults.OOMKill = func(process string) error {
		w.end(func(q *watchedQP) bool { return q.process == process })
		return w.Lab.Faults().OOMKill(process)
	}
	return faults
}

func TestOnASharedMachineNoQPCanSendToANumberThatWasGivenUp(t *testing.T) {
	g, model := NewWithT(t), labtest.New(t, labtest.Config{})
	exposures := func(dedicated bool, episodes int) int {
		machine := &watchedMachine{Lab: model, dedicated: dedicated}
		stressed(t, machine, Options{Episodes: episodes, QPs: 50})
		return machine.exposures
	}
	g.Expect(exposures(false, 20)).To(BeZero())
	g.Expect(exposures(true, 10)).
		To(BeNumerically(">", 0), "with the device to itself, stress is to send to QPs that have gone")
}
