package emitc

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A RefusalError names all that a trace needs and a C program cannot do.
type RefusalError struct {
	// Causes has each once, such as "a new SRQ pool (create_pool)".
	Causes []string
}

func (e *RefusalError) Error() string {
	return "a C reproducer cannot have " + strings.Join(e.Causes, "; ")
}

func (e *RefusalError) add(cause string) { e.Causes = lists.Union(e.Causes, cause) }

// meanings says what a refused field stands for, where no declaration does. Any other goes by its name alone.
var meanings = map[string]string{
	"Op.stall_ns":             "a stall after each of the library's locks",
	"QpRef.number":            "a peer QP given by its number",
	"Shortage.lockable_bytes": "a limit on locked memory",
	"Shortage.objects":        "an rdma cgroup's limit",
	"Shortage.mallocs":        "a malloc that fails",
	"Shortage.command":        "a command that the device fails",
	"Step.squeeze":            "memory pressure",
	"Step.delay":              "a command that the device answers late",
	"Step.mishap":             "a packet that the device loses, delays or repeats",
	"Step.starve":             "a failed allocation in the driver's own threads",
	"Step.reload":             "a reload of the driver",
	"Step.disruption":         "a disruption of the device or its link",
	"Kill.scribble":           "nonsense in a process's queues",
	"Kill.by_oom_killer":      "the OOM killer",
}

// vetOp takes the fields that the op's case has claimed.
func (e *RefusalError) vetOp(op *wire.Op, claimed []string) {
	if op.GetVerb() == nil {
		e.add("an op with no known verb")
	}
	if op.GetShortage().GetMallocs() >= wire.Never {
		claimed = append(claimed, "Shortage.mallocs") // It only traces.
	}
	ofAnyOp := qualified("Op", "handle stop_on_failure shortage Shortage.kernel_operations trace")
	e.vetFields(op.ProtoReflect(), append(claimed, ofAnyOp...))
}

func qualified(message, fields string) (paths []string) {
	for field := range strings.FieldsSeq(fields) {
		if nested, first, ok := strings.Cut(field, "."); ok {
			message, field = nested, first
		}
		paths = append(paths, message+"."+field)
	}
	return paths
}

func (e *RefusalError) vetFields(message protoreflect.Message, claimed []string) {
	name, fields := message.Descriptor().Name(), message.Descriptor().Fields()
	if len(message.GetUnknown()) > 0 {
		e.add(fmt.Sprintf("an unknown field of %s", name))
	}
	for i := range fields.Len() {
		field := fields.Get(i)
		switch path := fmt.Sprintf("%s.%s", name, field.Name()); {
		case !message.Has(field):
		case !slices.Contains(claimed, path):
			e.add(describe(field, path))
		case field.Message() == nil, field.Message().Name() == "Op", field.Message().Name() == "Result":
			// Each op is vetted with its own case, and a symptom is only described.
		case field.IsList():
			for list, j := message.Get(field).List(), 0; j < list.Len(); j++ {
				e.vetFields(list.Get(j).Message(), claimed)
			}
		default:
			e.vetFields(message.Get(field).Message(), claimed)
		}
	}
}

func describe(field protoreflect.FieldDescriptor, path string) string {
	meaning := meanings[path]
	if i := slices.IndexFunc(ops.All, func(d ops.Declared) bool { return "Op."+d.Name == path }); i >= 0 {
		meaning = ops.All[i].GetTitle()
	} else if feature := proto.GetExtension(field.Options(), wire.E_Feature).(string); feature != "" {
		meaning = "the feature " + feature
	}
	if meaning == "" {
		return path
	}
	return fmt.Sprintf("%s (%s)", meaning, field.Name())
}
