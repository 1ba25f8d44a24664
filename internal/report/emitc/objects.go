package emitc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A kind of object has variables named by its prefix and their handles.
type kind struct {
	prefix, cType string
	// destructor is a verb, if the variable is a pointer that the verb takes.
	destructor string
}

var (
	kindContext = kind{"ctx", "struct ibv_context *", "ibv_close_device"}
	kindPD      = kind{"pd", "struct ibv_pd *", "ibv_dealloc_pd"}
	kindXRCD    = kind{"xrcd", "struct ibv_xrcd *", "ibv_close_xrcd"}
	kindCQ      = kind{"cq", "struct ibv_cq *", "ibv_destroy_cq"}
	kindSRQ     = kind{"srq", "struct ibv_srq *", "ibv_destroy_srq"}
	kindQP      = kind{"qp", "struct ibv_qp *", "ibv_destroy_qp"}
	kindAH      = kind{"ah", "struct ibv_ah *", "ibv_destroy_ah"}
	kindMR      = kind{"mr", "struct region ", ""}
	kindEvent   = kind{"event", "struct ibv_async_event *", "ack_event"}
	kindTask    = kind{"task", "struct task ", ""}

	allKinds = []kind{kindContext, kindPD, kindXRCD, kindCQ, kindSRQ, kindQP, kindAH, kindMR, kindEvent, kindTask}
)

// made gives the object that an op makes, or the zero kind.
func made(op *wire.Op) (kind, wire.Handle) {
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Open:
		return kindContext, op.GetHandle()
	case *wire.Op_AllocPd:
		return kindPD, op.GetHandle()
	case *wire.Op_OpenXrcd:
		return kindXRCD, op.GetHandle()
	case *wire.Op_CreateCq:
		return kindCQ, op.GetHandle()
	case *wire.Op_CreateSrq:
		return kindSRQ, op.GetHandle()
	case *wire.Op_CreateQp:
		return kindQP, op.GetHandle()
	case *wire.Op_CreateAh:
		return kindAH, op.GetHandle()
	case *wire.Op_RegMr:
		return kindMR, op.GetHandle()
	case *wire.Op_GetEvent:
		if held := verb.GetEvent.GetHoldAs(); held != 0 {
			return kindEvent, held
		}
	}
	return kind{}, 0
}

// objects follows what each handle names, as the trace goes on.
type objects struct {
	// makers has the latest op to make each handle. Before there is one it has the first
	// to come, since a thread can use an object that is made further down.
	makers map[wire.Handle]*wire.Op
	// live has the handles that have been made and not destroyed, if every call succeeds.
	live map[wire.Handle]bool
	// tried has the variables that may hold an object, since a destroy can fail.
	tried     map[string]bool
	variables map[kind][]string
}

func newObjects(calls []*replayfile.Step) *objects {
	o := &objects{makers: map[wire.Handle]*wire.Op{}, live: map[wire.Handle]bool{}, tried: map[string]bool{},
		variables: map[kind][]string{}}
	for _, step := range calls {
		for _, op := range append([]*wire.Op{step.GetOp()}, step.GetOp().GetStart().GetOps()...) {
			if _, handle := made(op); handle != 0 && o.makers[handle] == nil {
				o.makers[handle] = op
			}
		}
	}
	return o
}

func (o *objects) kindOf(handle wire.Handle) kind {
	k, _ := made(o.makers[handle])
	return k
}

// variable declares one, if it is new.
func (o *objects) variable(k kind, number uint32) string {
	name := fmt.Sprint(k.prefix, number)
	if !slices.Contains(o.variables[k], name) {
		o.variables[k] = append(o.variables[k], name)
	}
	return name
}

func (o *objects) declarations() string {
	const perLine = 8
	var text strings.Builder
	for _, k := range allKinds {
		separator := ", "
		if strings.HasSuffix(k.cType, "*") {
			separator = ", *"
		}
		for names := range slices.Chunk(o.variables[k], perLine) {
			fmt.Fprintf(&text, "static %s%s;\n", k.cType, strings.Join(names, separator))
		}
	}
	return text.String()
}
