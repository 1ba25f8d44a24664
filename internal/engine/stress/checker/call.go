package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const (
	// OwnHandles is where the handles start that only probes may use.
	OwnHandles = 1 << 30
	// FewObjects is what any device has room for.
	FewObjects = 128
)

type rule = ops.Case[*Call, bool]

// rules has no entry for an op that [Call.byDeclaration] can judge.
var rules = ops.NewTable(objectRules, qpRules, srqRules, poolRules, trafficRules, eventRules, channelRules,
	windowRules, pagingRules, cmRules)

// A Call is a recorded op, with what its rule says of it. A rule fills it in and changes nothing else,
// and reports whether the outcome could be judged. Unless it says otherwise, the call has to succeed.
type Call struct {
	*State
	*history.Record
	Result *wire.Result
	// Verb names it in a symptom and among the latencies. It is empty for what is no verb, or waits.
	Verb string

	// Stop are the QPs that have to be moved to ERR first. Drain says that the CQs have to be emptied first.
	Stop  []*QP
	Drain bool
	// Before and After are probes that go with it.
	Before []*history.Record
	After  *history.Record
	// Alone keeps it out of any race, and Await says that the next step gains by its result.
	Alone, Await bool
	// HeldEvents have to be acknowledged while it waits.
	HeldEvents []wire.Handle
	// Refusal, if the call has to fail, says what it asks for.
	Refusal string
	// Optional says that the driver may lack it, and the plugin may not know it. The next step needs its result.
	Optional bool

	declared   ops.Declared
	admittedOn uint32
	subject    Any
	context    *Context
	claims     []claim
	// ids and used are the requests and the memory that it takes.
	ids  []uint64
	used map[*Object]uint64
	// mayFail says that any error will do. mayLack admits only one that shows a lack, given what lack states.
	mayFail, mayLack bool
	lack             *wire.Errno
	crowded          bool
	// enter is its effect, beyond what the tracker enters. check is given a success, and refused an allowed failure.
	enter          func()
	check, refused func(*wire.Result)
}

// Admit returns nil for a call whose outcome could not be judged now. So any subset of some steps can be played.
func (s *State) Admit(r *history.Record) *Call {
	op, step := r.GetOp(), r.GetPurpose() == history.Purpose_STEP
	c := &Call{State: s, Record: r, declared: ops.Of(op), admittedOn: r.Thread, mayFail: op.GetShortage() != nil}
	c.used = map[*Object]uint64{}
	if r.GetPurpose() != history.Purpose_PROBE {
		c.Verb = c.declared.Name
	}
	admits := rules.For(op)
	switch own := op.GetHandle() >= OwnHandles; {
	case c.declared.Declaration == nil, step && (own || c.declared.GetObserves()), c.mayFail && !takesShortage(op):
		return nil
	case ops.NotInKernel(op, s.Device) != "":
		return nil
	case own && (op.Creates() || op.GetDestroy() != nil):
		admits = (*Call).fillTable
	case !own && !c.findSubject():
		return nil
	case admits == nil:
		admits = (*Call).byDeclaration
	}
	if !admits(c, op) {
		return nil
	}
	if step && (c.mayFail || c.Refusal != "") {
		c.Verb, c.Alone, c.Await = "", true, true
	}
	s.admitted = c
	return c
}

// takesShortage leaves it to a sweep to say what a refused modify or destroy leaves.
func takesShortage(op *wire.Op) bool {
	return (op.Creates() && op.GetOpen() == nil) || op.GetPoolInit() != nil || op.GetPostSend() != nil ||
		op.GetPostRecv() != nil
}

func (c *Call) findSubject() bool {
	handle := c.Op.GetHandle()
	switch {
	case c.declared.GetMakes() != wire.Object_NONE:
		return c.isFree(handle)
	case c.declared.Subject() == wire.Object_NONE:
		return true
	}
	c.subject = Find[Any](c.State, c.Process, handle)
	if c.subject == nil || !c.declared.Takes(c.subject.Base().Kind) {
		return false
	}
	c.context = c.subject.Base().Context
	c.claim(handle, existence, uses)
	if c.declared.GetChanges() != wire.Object_NONE {
		c.claim(handle, condition, changes)
	}
	return true
}

// byDeclaration is the rule of an op that has none of its own. It has to succeed or show a lack, and its
// effect is what the tracker enters.
func (c *Call) byDeclaration(op *wire.Op) bool {
	c.mayBeLacking()
	switch {
	case c.declared.GetMakes() == wire.Object_MR:
		return c.create(&MR{})
	case c.declared.GetMakes() != wire.Object_NONE:
		return c.create(&Object{})
	case c.subject == nil:
	case c.subject.Base().Retired:
		return false
	case c.declared.GetUses() != wire.Object_NONE:
		c.claim(op.GetHandle(), condition, uses)
	case c.subject.inFlight(), c.declared.GetChanges() == wire.Object_NONE && c.subject.Base().Users > 0:
		return false
	default:
		c.claimWhole(c.subject.Base())
	}
	return c.fits()
}

// mayBeLacking is for an op that the driver or the plugin may not have.
func (c *Call) mayBeLacking() {
	c.Optional, c.mayLack = true, true
	// A plugin that does not know an op refuses all that comes with it.
	c.Alone = !slices.Contains(c.proven, c.Verb)
	if c.Alone {
		c.check = func(*wire.Result) { c.proven = append(c.proven, c.declared.Name) }
	}
}

// fits reports whether the device has the op's features, and its fields name what they should: objects of its
// process, and of one context if they are to be held. It claims them.
func (c *Call) fits() bool {
	if !c.tracker.Fits(c.Op) || slices.ContainsFunc(ops.Features(c.Op), c.lacks) {
		return false
	}
	for _, ref := range ops.Refs(c.Op) {
		named := Find[Any](c.State, c.Process, ref.Handle)
		switch {
		case ref.Role == ops.Makes && c.isFree(ref.Handle):
		case named == nil || named.Base().Retired:
			return false
		case ref.Role == ops.Holds && named.Base().Context != nil:
			c.context = cmp.Or(c.context, named.Base().Context)
			if c.context != named.Base().Context {
				return false
			}
			c.claim(c.context.Handle, existence, uses)
		}
		c.claim(ref.Handle, existence, uses)
	}
	m, isRegion := c.subject.(*MR)
	return !isRegion || c.declared.GetUses() != wire.Object_NONE || c.reshape(m)
}

// lacks leaves out packet credits that are switched off, since a driver has to refuse those.
func (s *State) lacks(feature string) bool {
	return !s.Device.Advertises(feature) || (feature != wire.FeaturePacketCredits && s.isOff(feature))
}

func (s *State) isOff(feature string) bool { return slices.Contains(s.Settings.GetWithout(), feature) }

// refuse says that the call has to fail.
func (c *Call) refuse(what string) bool {
	c.Refusal = what
	return true
}

// Certain reports whether nothing after the call could be judged if it failed.
func (c *Call) Certain() bool { return !c.mayFail && !c.mayLack && c.Refusal == "" }

func (c *Call) waitsForSuccess() bool { return c.Refusal == "" && (c.mayFail || c.Optional) }

func (c *Call) apply() {
	switch {
	case c.Refusal != "" || c.subject == nil || c.declared.GetUses() != wire.Object_NONE:
	case c.declared.GetMakes() != wire.Object_NONE:
		c.add(c.subject, c.Process, c.context, c.Op)
	case c.declared.GetDestroys() != wire.Object_NONE:
		c.remove(c.subject)
	default:
		c.tracker.Enter(c.Op, nil)
	}
	if c.enter != nil {
		c.enter()
	}
	c.crowded = c.LiveObjects > FewObjects
}

func (c *Call) judge(result *wire.Result) {
	name := cmp.Or(c.Verb, c.declared.Name)
	switch cause := result.Cause(); {
	case !result.Failed() && c.Refusal != "":
		c.require(false, c.Refusal+" is accepted", "#%d", c.Op.GetHandle())
	case !result.Failed():
		if c.waitsForSuccess() {
			c.apply()
		}
		if c.check != nil {
			c.check(result)
		}
	case c.mayFail || c.Refusal != "":
		c.require(cause != wire.Errno_OK, name+" fails and sets no error", "#%d", c.Op.GetHandle())
		if c.refused != nil {
			c.refused(result)
		}
	case c.mayLack && result.ShowsLack(c.lack):
	case (c.lowMemory || (c.crowded && c.Op.Creates())) &&
		(cause == wire.Errno_ENOMEM || cause == wire.Errno_ENOSPC || cause == wire.Errno_EAGAIN):
		c.Abandoned = name + " fails with " + cause.String()
	case c.Thread != 0 && (cause == wire.Errno_EBUSY || cause == wire.Errno_ENOENT):
		// Another thread's call may have held or hidden an object, which is another fault than a lost reference.
		c.require(false, name+" fails with "+cause.String()+" beside other threads", "#%d", c.Op.GetHandle())
	default:
		c.require(false, name+" fails with "+cause.String(), "#%d", c.Op.GetHandle())
	}
}

func (c *Call) sleep(sleep *wire.Sleep) bool {
	c.Verb, c.enter = "", func() { c.slept += time.Duration(sleep.GetNs()) }
	return true
}
