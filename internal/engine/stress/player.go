package stress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A player plays the steps of one episode, and judges what comes of them. It knows nothing of who
// made them, and skips one whose outcome it could not judge. So any subset of the steps can be played.
type player struct {
	caller
	ctx      context.Context
	settings *wire.DeviceSettings
	// spared are the rules that are not checked.
	spared []string
	// shared says that the device has other users.
	shared bool
	// played has each step that had any effect.
	played []*replayfile.Step

	objects map[wire.Handle]thing
	// made has the objects in the order of their creation, those that are gone too.
	made          []thing
	live, liveQPs int
	contexts      []*deviceContext
	cqs           []*cq
	traffic
	squeezed bool
	// byReference says that the symptom is the pool's.
	byReference bool
	// mishaps are armed in the device, and add to the time that a request may take.
	mishaps  []*wire.Mishap
	capacity capacity
}

func isShared(l lab.Lab) bool {
	return slices.ContainsFunc(l.Info().Stack.Machines, func(m report.Machine) bool { return !m.Dedicated })
}

func (p *player) spares(rule string) bool { return slices.Contains(p.spared, rule) }

// play reports whether the step was admitted.
func (p *player) play(step *replayfile.Step) bool {
	if p.err = cmp.Or(p.err, p.ctx.Err()); p.ended() {
		return false
	}
	p.process, p.thread = cmp.Or(step.GetProcess(), lab.Main), step.GetThread()
	trips, admitted := p.trips, true
	switch act := step.GetAct().(type) {
	case *replayfile.Step_Op:
		admitted = p.playOp(act.Op)
	case *replayfile.Step_Settle:
		p.settle(false)
	case *replayfile.Step_Kill:
		admitted = p.kill(act.Kill.GetByOomKiller())
	case *replayfile.Step_Squeeze:
		p.catchUp()
		p.squeezed = p.squeezed || act.Squeeze
		p.err = cmp.Or(p.err, p.lab.Faults().Pressure.Set(act.Squeeze))
	case *replayfile.Step_Delay:
		admitted = p.delayCommand(act.Delay)
	case *replayfile.Step_Mishap:
		admitted = p.impair(act.Mishap)
	case *replayfile.Step_Capacity:
		admitted = p.measureCapacity()
	default:
		admitted = false
	}
	if admitted || p.trips != trips {
		p.played = append(p.played, step)
	}
	return admitted
}

func (p *player) playOp(op *wire.Op) bool {
	short := op.GetShortage() != nil
	switch {
	case short && !p.canCause(op.GetShortage()):
		return false
	case op.Creates(), op.GetCreatePool() != nil:
		return p.isFree(op.GetHandle()) && p.create(op)
	case op.GetPoolInit() != nil:
		return p.initPool(op)
	case op.GetPostSend() != nil:
		return p.postSend(op)
	case op.GetPostRecv() != nil:
		return p.postRecv(op)
	case short:
		// What a refused modify or destroy leaves is for a sweep to say.
		return false
	}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Destroy:
		return p.destroy(op.GetHandle())
	case *wire.Op_DeregMr:
		return p.deregister(op)
	case *wire.Op_ModifyQp:
		return p.modifyQP(op.GetHandle(), verb.ModifyQp)
	case *wire.Op_QueryQp:
		return p.queryQP(op)
	case *wire.Op_ModifySrq:
		return p.modifySRQ(op)
	case *wire.Op_QuerySrq:
		return p.querySRQ(op)
	case *wire.Op_ResizeCq:
		return p.resizeCQ(op)
	case *wire.Op_Poll:
		return p.pollStep(op)
	case *wire.Op_GetEvent:
		return p.getEventStep(op)
	case *wire.Op_QueryDca:
		return p.awaitReleases(op.GetHandle())
	case *wire.Op_PoolGet, *wire.Op_PoolPut, *wire.Op_PoolDestroy:
		return p.usePool(op)
	case *wire.Op_Sleep:
		p.must("", wire.On(0, &wire.Sleep{Ns: min(verb.Sleep.GetNs(), int64(2*time.Second))}), nil)
		return true
	}
	return false
}

func (p *player) canCause(shortage *wire.Shortage) bool {
	switch shortage.GetOf().(type) {
	case *wire.Shortage_Objects:
		return p.lab.Info().Cgroups
	case *wire.Shortage_KernelOperations:
		return p.lab.Info().FailNth
	case *wire.Shortage_Command:
		return p.lab.Info().SoftDevice != nil
	}
	return shortage.GetOf() != nil
}

// must queues a call that has to succeed. What it changes can thus be entered at once, and then may be nil.
func (p *player) must(verb string, op *wire.Op, then func(*wire.Result)) {
	p.add(p.sure(p.process, verb, op, then))
}

func (p *player) sure(process, verb string, op *wire.Op, then func(*wire.Result)) *call {
	crowded, racing := p.live > fewObjects, p.thread != 0
	op = &wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb(), StopOnFailure: true}
	return &call{process: process, op: op, verb: verb, judge: func(result *wire.Result) {
		symptom := fmt.Sprintf("%s fails with %s", cmp.Or(verb, op.Name()), result.Cause())
		if racing && result.Cause() == wire.Errno_EBUSY {
			// Another thread's call may have held the object, which is a fault of another kind than a lost reference.
			symptom += " beside other threads"
		}
		switch runsOut := slices.Contains([]wire.Errno{wire.Errno_ENOMEM, wire.Errno_ENOSPC, wire.Errno_EAGAIN},
			result.Cause()); {
		case runsOut && (p.squeezed || (crowded && op.Creates())):
			p.abandoned = symptom
		case p.require(!result.Failed(), symptom, "#%d", op.GetHandle()) && then != nil:
			then(result)
		}
	}}
}

// fewObjects is what any device has room for.
const fewObjects = 128

// attempt is must for an op that may meet a shortage. enter is called only if it succeeds.
func (p *player) attempt(op *wire.Op, enter func(), then func(*wire.Result)) {
	if op.GetShortage() == nil {
		enter()
		p.must(op.Name(), op, then)
	} else if result := p.tryShort(op); result != nil && !result.Failed() {
		if enter(); then != nil {
			then(result)
		}
	}
}

func (p *player) tryShort(op *wire.Op) *wire.Result {
	result := p.try(&wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb(), Shortage: op.GetShortage()})
	switch {
	case op.GetShortage().GetCommand() != nil:
		if p.delay = 0; result.GetStruck() {
			p.totals.Fired[deviceRefusal]++
		}
	case op.GetShortage() != nil && result.Failed():
		p.totals.Fired[memoryPressure]++
	}
	return result
}

// kill ends the step's process, in the middle of its part of a race.
func (p *player) kill(byOOMKiller bool) bool {
	victim := p.process
	if !slices.ContainsFunc(p.contexts, func(x *deviceContext) bool { return x.process == victim }) {
		return false
	}
	for _, made := range p.made {
		if q, isQP := made.(*qp); isQP && q.process == victim && !q.gone {
			p.quietSenders(q, victim)
		}
	}
	p.flush()
	for _, made := range slices.Backward(p.made) {
		if o := made.base(); o.process == victim && !o.gone {
			p.remove(made)
		}
	}
	if p.join(victim); p.ended() {
		return true
	}
	if byOOMKiller && p.lab.Info().Cgroups {
		p.err = p.lab.Faults().OOMKill(victim)
		p.totals.Fired[oomKill]++
	} else {
		p.lab.Faults().Kill(victim)()
		p.totals.Fired[kill]++
	}
	return true
}

// tearDown settles, and then destroys what is left, the newest first.
func (p *player) tearDown() lab.Leftovers {
	p.settle(false)
	p.auditPackets()
	destroyAll := func(wanted func(thing) bool) {
		for _, made := range slices.Backward(p.made) {
			if o := made.base(); !o.gone && wanted(made) && !p.ended() {
				if p.process = o.process; o.kind == poolKind {
					p.emptyPool(made.(*pool))
				}
				p.destroy(o.handle)
			}
		}
	}
	destroyAll(func(t thing) bool { return t.base().kind == qpKind })
	p.bury()
	destroyAll(func(t thing) bool { return t.base().kind == srqKind || t.base().kind == poolKind })
	destroyAll(func(t thing) bool { return t.base().kind != contextKind })
	p.compareCapacity()
	if p.flush(); !p.ended() {
		p.err = p.lab.Leaks().CheckObjects()
	}
	destroyAll(func(thing) bool { return true })
	if p.flush(); p.ended() {
		return lab.InProcesses
	}
	return lab.Nothing
}
