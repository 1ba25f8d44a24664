package emitc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A statement is one op on its way to C.
type statement struct {
	*program
	op     *wire.Op
	inTask bool
	// guards must all hold, or the op is skipped.
	guards []string
	// locals are declared before the call.
	locals []string
}

// lines translates an op.
func (p *program) lines(op *wire.Op, inTask bool) []string {
	s := &statement{program: p, op: op, inTask: inTask}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Start, *wire.Op_Await:
		return s.schedule()
	case *wire.Op_Sleep:
		return []string{"nap(" + p.wait(verb.Sleep.GetNs()) + ");"}
	case *wire.Op_Fill:
		return s.guarded(s.fill(verb.Fill) + ";")
	}
	call := s.call()
	if call == "" {
		return nil
	}
	var body []string
	if shortage, ok := op.GetShortage().GetOf().(*wire.Shortage_KernelOperations); ok &&
		shortage.KernelOperations < wire.Never {
		nth := shortage.KernelOperations + 1
		p.lastNth = max(p.lastNth, nth)
		body = append(body, fmt.Sprintf("fail_nth(%d);", nth))
	}
	if inTask && op.GetStopOnFailure() {
		return s.guarded(append(body, "if ("+call+")", "\treturn;")...)
	}
	return s.guarded(append(body, call+";")...)
}

func (s *statement) guarded(body ...string) []string {
	body = slices.Concat(s.locals, body)
	if len(s.guards) == 0 {
		return body
	}
	condition := "if (" + strings.Join(s.guards, " && ") + ")"
	if len(body) == 1 {
		return append([]string{condition}, indent(body)...)
	}
	return slices.Concat([]string{condition + " {"}, indent(body), []string{"}"})
}

func (s *statement) guard(condition string) {
	if !slices.Contains(s.guards, condition) {
		s.guards = append(s.guards, condition)
	}
}

// need returns an object's variable, and has the op skipped if there is no such object.
func (s *statement) need(k kind, handle wire.Handle) string {
	name := s.objects.variable(k, handle)
	s.guard(exists(k, name))
	return name
}

// optional takes handle 0 for no object.
func (s *statement) optional(k kind, handle wire.Handle) string {
	if handle == 0 {
		return ""
	}
	return s.need(k, handle)
}

// own is need for the object that the op acts on.
func (s *statement) own(k kind) string { return s.need(k, s.op.GetHandle()) }

// fresh returns the variable of the object that the op makes. A retry is skipped if the
// first try has succeeded, as it may where the recording's did not.
func (s *statement) fresh() string {
	k, handle := made(s.op)
	name := s.objects.variable(k, handle)
	if s.objects.tried[name] || s.inTask {
		s.guard("!" + exists(k, name))
	}
	s.objects.makers[handle], s.objects.live[handle], s.objects.tried[name] = s.op, true, true
	return name
}

func exists(k kind, name string) string {
	if k == kindMR {
		return name + ".addr"
	}
	return name
}

// local declares a variable. Each op that has one has a guard too, and so a block.
func (s *statement) local(cType, name string, value fields) {
	s.locals = append(s.locals, fmt.Sprintf("%s %s = %s;", cType, name, value.wrapped()))
}

func try(format string, arguments ...any) string {
	return "TRY(" + fmt.Sprintf(format, arguments...) + ")"
}

func (s *statement) create(format string, arguments ...any) string {
	return fmt.Sprintf("CREATE(%s, %s)", s.fresh(), fmt.Sprintf(format, arguments...))
}
