package model

import (
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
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

// AfterVerb lets a defect act after each verb, and change its result. It leaves out
// ops that misuse the model.
func (m *Machine) AfterVerb(then func(*Call, *wire.Result)) {
	verb := m.Verb
	m.Verb = func(c *Call) *wire.Result {
		result := verb(c)
		if c.err == nil {
			then(c, result)
		}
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

// FailMisuses has an op that names no object fail with EINVAL, as in a kernel, for a defect
// under which the caller cannot know which objects exist.
func (m *Machine) FailMisuses() {
	verb := m.Verb
	m.Verb = func(c *Call) *wire.Result {
		result := verb(c)
		if c.err != nil && !errors.Is(c.err, executor.ErrUnsupported) {
			c.err, result = nil, Status(wire.Errno_EINVAL)
		}
		return result
	}
}

// KindOf returns the kind of the object that a handle names, if it names one.
func (c *Call) KindOf(handle wire.Handle) Kind {
	if found := c.objects[handle]; found != nil {
		return found.common().Kind
	}
	return ""
}
