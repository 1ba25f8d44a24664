package stress

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/runner"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A player gives the runner each step that the checker admits, with the probes that the checker's state calls for,
// and gives the checker what the runner records. It knows nothing of who made the steps, and judges nothing.
type player struct {
	*checker.State
	runner *runner.Runner
	target target
	ctx    context.Context
	tally  tally
	// played has each step that had any effect.
	played []*replayfile.Step
	// These count the history's records, those of them that have results, and the handles that probes have taken.
	records, returns int
	handles          wire.Handle
	// measured opened the context in which capacity is measured, if it is.
	measured *history.Record
	// lasting are the disruptions that are under way.
	lasting []wire.Disruption_Kind
}

// errVerdict stops the runner.
var errVerdict = errors.New("the checker has a verdict")

func (p *player) record(r *history.Record) error {
	p.records++
	if r.Returns != nil {
		p.returns++
	}
	ended := p.Add(r)
	p.tally.count(p.State, r, ended)
	if p.Ended() {
		return errVerdict
	}
	return nil
}

func (p *player) stopped() bool { return p.runner.Err != nil }

// play reports whether the step was admitted.
func (p *player) play(step *replayfile.Step) bool {
	p.runner.Err = cmp.Or(p.runner.Err, p.ctx.Err())
	if p.stopped() {
		return false
	}
	process, records, admitted := cmp.Or(step.GetProcess(), lab.Main), p.records, true
	switch act := step.GetAct().(type) {
	case *replayfile.Step_Op:
		admitted = p.playOp(process, step.GetThread(), act.Op)
	case *replayfile.Step_Settle:
		p.settle(false)
	case *replayfile.Step_Kill:
		admitted = p.kill(process, act.Kill)
	case *replayfile.Step_Squeeze:
		p.catchUp()
		p.runner.Do(&history.Record{MemoryPressure: &act.Squeeze})
	case *replayfile.Step_Delay:
		late := time.Duration(act.Delay.GetDelayNs())
		admitted = late > 0 && late <= longestDelay && p.askDevice(&history.Record{Delay: act.Delay})
	case *replayfile.Step_Mishap:
		admitted = p.impair(process, act.Mishap)
	case *replayfile.Step_Disruption:
		admitted = p.disrupt(act.Disruption)
	case *replayfile.Step_Capacity:
		admitted = p.measureCapacity(process)
	default:
		admitted = false
	}
	if admitted || p.records != records {
		p.played = append(p.played, step)
	}
	return admitted
}

// playOp fits an op to this target, on which a replay may meet another device, and takes out its waits.
func (p *player) playOp(process string, thread uint32, op *wire.Op) bool {
	shortage, x := op.GetShortage(), checker.Find[*checker.Context](p.State, process, op.GetHandle())
	if shortage != nil && (shortage.GetOf() == nil || !p.target.CanCause(shortage)) {
		return false
	}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Open:
		op = wire.On(op.GetHandle(), &wire.Open{Device: p.Device.GetName(), Dca: verb.Open.GetDca(),
			Cm: verb.Open.GetCm()})
	case *wire.Op_CreateAh:
		// Stored files have shortages for it that were never caused, and steps that need it to succeed.
		op, shortage = wire.On(op.GetHandle(), &wire.CreateAh{Pd: verb.CreateAh.GetPd(), Address: p.Address}), nil
	case *wire.Op_ModifyQp:
		op = wire.On(op.GetHandle(), p.address(process, verb.ModifyQp))
	case *wire.Op_Poll:
		op = wire.On(op.GetHandle(), &wire.Poll{Count: verb.Poll.GetCount()})
	case *wire.Op_Sleep:
		op = wire.On(0, &wire.Sleep{Ns: min(verb.Sleep.GetNs(), int64(2*time.Second))})
	case *wire.Op_GetEvent:
		// With hold_as, it settles and acknowledges nothing.
		if x != nil && verb.GetEvent.GetHoldAs() != 0 {
			p.settle(true)
			return true
		}
		op = wire.On(op.GetHandle(), &wire.GetEvent{})
	case *wire.Op_QueryDca:
		if x != nil && x.DCA != nil {
			p.awaitReleases(x)
			return true
		}
	}
	return p.call(process, thread, &wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb(), Shortage: shortage})
}

// address names a peer in another process by its number.
func (p *player) address(process string, modify *wire.ModifyQp) *wire.ModifyQp {
	peer, isQP := p.Get(modify.GetPeer().GetHandle()).(*checker.QP)
	if !isQP || peer.Gone {
		return modify
	}
	modify = proto.CloneOf(modify)
	modify.Address = p.Address
	if peer.Process != process {
		p.catchUp()
		modify.Peer.By = &wire.QpRef_Number{Number: peer.Number}
	}
	return modify
}

// call makes a call if the checker admits it, after whatever has to come first.
func (p *player) call(process string, thread uint32, op *wire.Op) bool {
	record := &history.Record{Process: process, Thread: thread, Op: op}
	c := p.Admit(record)
	if c == nil {
		return false
	}
	alone, returns := c.Alone, p.returns
	for _, q := range c.Stop {
		// A destroy's own thread can stop a sender of its process. Orphans are stopped outside the race.
		if q.Process == process && op.GetDestroy() != nil {
			p.stop(q, thread)
		} else {
			p.stop(q, 0)
		}
	}
	if c.Drain {
		p.drain()
	}
	if c.Conflicts() {
		p.join()
	}
	for _, probe := range c.Before {
		p.do(probe)
	}
	if c.Alone && (len(c.Before) > 0 || c.Optional) {
		p.catchUp()
	}
	// Results may have changed what must come of it.
	if p.returns != returns {
		c = p.Admit(record)
	}
	if c == nil || p.stopped() {
		return false
	}
	if alone || c.Alone {
		record.Thread = 0
	}
	op.StopOnFailure = c.Certain()
	if len(c.HeldEvents) > 0 {
		p.destroyUnderEvents(c)
	} else {
		p.do(record)
	}
	p.follow(c)
	return true
}

// follow does what has to come after a call.
func (p *player) follow(c *checker.Call) {
	switch {
	case c.Optional && c.Alone:
		p.flush()
		p.ignoreUnimplemented()
	case c.Optional:
		p.catchUp()
	case c.After.GetOp() != nil:
		p.do(c.After)
		p.flush()
	case c.After != nil:
		p.flush()
		p.askDevice(c.After)
	case c.Await && c.Thread == 0:
		p.flush()
	}
}

func (p *player) stop(q *checker.QP, thread uint32) {
	p.call(q.Process, thread, wire.On(q.Handle, &wire.ModifyQp{State: wire.QpState_ERR}))
}

func (p *player) do(call *history.Record) {
	if call.GetThread() == 0 {
		p.join()
	}
	p.runner.Do(call)
}

func (p *player) join() {
	if p.runner.Racing() {
		p.catchUp()
	}
}

// flush runs the calls outside the race, and the probes that their results call for.
func (p *player) flush() {
	p.runner.Flush()
	for _, probe := range p.Wanted() {
		p.runner.Do(probe)
	}
	p.runner.Flush()
}

// catchUp has all calls so far made and judged.
func (p *player) catchUp() {
	p.runner.Join()
	p.flush()
}

// ignoreUnimplemented goes on if a plugin does not know what it was asked. It reports whether it did know.
func (p *player) ignoreUnimplemented() bool {
	if status.Code(p.runner.Err) != codes.Unimplemented {
		return !p.stopped()
	}
	p.runner.Err = nil
	return false
}

// askDevice reports whether the device service has done what the record says.
func (p *player) askDevice(r *history.Record) bool {
	if p.target.SoftDevice == nil {
		return false
	}
	p.catchUp()
	if p.stopped() {
		return false
	}
	p.runner.Do(r)
	return p.ignoreUnimplemented()
}

// longestDelay is far below any driver's timeout for a command, and any QP's for an answer.
const longestDelay = 200 * time.Millisecond

// impair keeps to what a sound link must survive: few losses, and packets that are late by less than a timeout.
func (p *player) impair(process string, mishap *wire.Mishap) bool {
	const mostMishaps = 2
	q, late := checker.Find[*checker.QP](p.State, process, mishap.GetSourceQp()), mishap.GetLateNs()
	if q == nil || q.Partner == nil || p.target.SoftDevice == nil || len(p.Mishaps) >= mostMishaps ||
		(mishap.GetMore() > 0 && len(late) == 0) ||
		slices.ContainsFunc(late, func(ns int64) bool { return ns < 0 || ns > int64(longestDelay) }) {
		return false
	}
	p.catchUp()
	mishap = proto.CloneOf(mishap)
	mishap.SourceQp = q.Number
	return p.askDevice(&history.Record{Mishap: mishap})
}

// kill ends a process, in the middle of its part of a race.
func (p *player) kill(victim string, how *replayfile.Kill) bool {
	if !slices.ContainsFunc(p.Contexts, func(x *checker.Context) bool { return x.Process == victim }) {
		return false
	}
	for _, q := range p.SendersTo(victim) {
		p.stop(q, 0)
	}
	kill := history.Kill_SIGKILL
	if how.GetByOomKiller() && p.target.Cgroups {
		kill = history.Kill_OOM
	}
	p.runner.Do(&history.Record{Process: victim, Kill: kill, LastBatch: p.lastBatch(victim, how.GetScribble())})
	p.flush()
	return true
}

// tearDown settles, and then destroys what is left.
func (p *player) tearDown() lab.Leftovers {
	p.settle(false)
	if p.WantsPackets() {
		p.askDevice(&history.Record{Packets: &wire.PacketLog{}})
	}
	p.destroyAll(func(o *checker.Object) bool { return o.Kind == wire.Object_QP })
	p.drain()
	p.destroyAll(func(o *checker.Object) bool { return o.Kind != wire.Object_CONTEXT })
	p.compareCapacity()
	p.flush()
	if !p.stopped() {
		p.runner.Err = p.target.lab.Leaks().CheckObjects()
	}
	p.destroyAll(func(*checker.Object) bool { return true })
	p.flush()
	if p.endLasting(); p.stopped() {
		return lab.InProcesses
	}
	return lab.Nothing
}

func (p *player) destroyAll(wanted func(*checker.Object) bool) {
	for _, live := range p.Live(wanted) {
		o := live.Base()
		if pool, isPool := live.(*checker.Pool); isPool {
			for _, srq := range slices.Clone(pool.Borrowed) {
				p.call(o.Process, 0, wire.On(o.Handle, &wire.PoolPut{What: &wire.PoolPut_Srq{Srq: srq}}))
			}
			p.call(o.Process, 0, wire.On(o.Handle, &wire.PoolDestroy{}))
		}
		p.call(o.Process, 0, wire.On(o.Handle, &wire.Destroy{}))
	}
}
