package model

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// BeforeVerb lets a defect act before each verb. If it returns a result, that takes the verb's place.
func (m *Machine) BeforeVerb(first func(*Call) *wire.Result) {
	verb := m.Verb
	m.Verb = func(c *Call) *wire.Result {
		if result := first(c); result != nil {
			return result
		}
		return verb(c)
	}
}

// AfterVerb lets a defect act after each verb, and change its result.
func (m *Machine) AfterVerb(then func(*Call, *wire.Result)) {
	verb := m.Verb
	m.Verb = func(c *Call) *wire.Result {
		result := verb(c)
		then(c, result)
		return result
	}
}

// AfterVerbOn is [Machine.AfterVerb] for the verbs that leave their handle naming a T.
func AfterVerbOn[T object](m *Machine, then func(*Call, T, *wire.Result)) {
	m.AfterVerb(func(c *Call, result *wire.Result) {
		if o, ok := c.objects[c.Op.GetHandle()].(T); ok {
			then(c, o, result)
		}
	})
}

// After makes a defect of what happens after each op V that leaves its handle naming a T.
func After[T object, V wire.Verb](then func(c *Call, o T, verb V, result *wire.Result)) func(*Machine) {
	return func(m *Machine) {
		AfterVerbOn(m, func(c *Call, o T, result *wire.Result) {
			if verb, ok := ops.Verb(c.Op).(V); ok {
				then(c, o, verb, result)
			}
		})
	}
}

// Rewriting makes a defect of a change to the arguments of each op V.
func Rewriting[V wire.Verb](change func(V)) func(*Machine) {
	return func(m *Machine) {
		m.BeforeVerb(func(c *Call) *wire.Result {
			if _, isV := ops.Verb(c.Op).(V); isV {
				c.Op = proto.CloneOf(c.Op)
				change(ops.Verb(c.Op).(V))
			}
			return nil
		})
	}
}

// WithoutTimer is the defect of QPs whose ACK timeout is lost, so that they never time out.
func WithoutTimer(affected func(*QP) bool) func(*Machine) {
	return Instead(func(c *Call, qp *QP, modify *wire.ModifyQp) *wire.Result {
		if modify.Timeout != nil && affected(qp) {
			c.Op = proto.CloneOf(c.Op)
			c.Op.GetModifyQp().Timeout = new(uint32(0))
		}
		return nil
	})
}

// FailMisuses has an op that names no object fail with EINVAL, as in a kernel, for a defect
// under which the caller cannot know which objects exist.
func (m *Machine) FailMisuses() {
	verb := m.Verb
	m.Verb = func(c *Call) *wire.Result {
		result := Status(wire.Errno_EINVAL)
		if err := executor.Catch(func() { result = verb(c) }); errors.Is(err, executor.ErrUnsupported) {
			executor.Refuse(err)
		}
		return result
	}
}

// KindOf returns the kind of the object that a handle names, if it names one.
func (c *Call) KindOf(handle wire.Handle) wire.Object_Kind {
	if found := c.objects[handle]; found != nil {
		return found.common().Kind
	}
	return wire.Object_NONE
}

// InEachSend makes a defect of a change to each request of a send queue.
func InEachSend(change func(*wire.SendRequest)) func(*Machine) {
	return Rewriting(func(post *wire.PostSend) {
		for _, request := range post.GetRequests() {
			change(request)
		}
	})
}

// Instead makes a defect of what happens before each op V on a T. If that returns a result, it takes the op's place.
func Instead[T object, V wire.Verb](first func(c *Call, o T, verb V) *wire.Result) func(*Machine) {
	return func(m *Machine) {
		m.BeforeVerb(func(c *Call) *wire.Result {
			o, isT := c.objects[c.Op.GetHandle()].(T)
			if verb, isV := ops.Verb(c.Op).(V); isT && isV {
				return first(c, o, verb)
			}
			return nil
		})
	}
}

// Queueing makes a defect of a change to each request as it is written into its queue.
func Queueing(change func(*QP, *nic.Send)) func(*Machine) {
	return func(m *Machine) {
		queue := m.Queue
		m.Queue = func(qp *QP, send nic.Send) {
			change(qp, &send)
			queue(qp, send)
		}
	}
}

// Completing makes a defect of a change to each completion as it is stored.
func Completing(change func(*nic.Completion)) func(*Machine) {
	return func(m *Machine) {
		complete := m.Complete
		m.Complete = func(cq *CQ, completion nic.Completion) bool {
			change(&completion)
			return complete(cq, completion)
		}
	}
}
