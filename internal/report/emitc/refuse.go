package emitc

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A RefusalError names all that a trace needs and a C program cannot do.
type RefusalError struct {
	// Causes has each once, such as "SRQ pools (create_pool)".
	Causes []string
}

func (e *RefusalError) Error() string {
	return "a C reproducer cannot have " + strings.Join(e.Causes, "; ")
}

func (e *RefusalError) add(cause string) {
	if !slices.Contains(e.Causes, cause) {
		e.Causes = append(e.Causes, cause)
	}
}

// understood lists the fields that the translation knows, by message. Any other is
// refused, so that what the wire gains later cannot go missing from a program.
var understood = map[protoreflect.Name]string{
	"Step": "process thread op kill cause symptom",
	"Op": `handle stop_on_failure shortage open alloc_pd open_xrcd create_cq reg_mr create_ah create_srq create_qp
		destroy dereg_mr modify_srq query_srq modify_qp query_qp resize_cq post_recv post_send poll get_event
		ack_event fill compare start await sleep`,
	"Shortage":  "kernel_operations trace",
	"Open":      "device port gid_index",
	"AllocPd":   "context",
	"OpenXrcd":  "context",
	"CreateCq":  "context entries vector",
	"ResizeCq":  "entries",
	"RegMr":     "pd length access",
	"CreateAh":  "pd address",
	"Address":   "gid lid",
	"CreateSrq": "pd attr type xrcd cq",
	"SrqAttr":   "max_wr max_sge limit",
	"ModifySrq": "max_wr limit",
	"CreateQp":  "pd type send_cq recv_cq srq cap xrcd",
	"QpCap":     "max_send_wr max_recv_wr max_send_sge max_recv_sge",
	"ModifyQp": `state pkey_index access qkey address peer mtu recv_psn send_psn max_dest_rd_atomic max_rd_atomic
		min_rnr_timer timeout retry_count rnr_retry`,
	"QpRef":       "handle",
	"Destroy":     "if_present",
	"PostRecv":    "requests",
	"RecvRequest": "id scatter",
	"PostSend":    "requests",
	"SendRequest": "id opcode gather signaled immediate remote compare_or_add swap datagram",
	"Datagram":    "ah qp qkey",
	"Span":        "mr offset length key_flip",
	"Poll":        "count timeout_ns",
	"GetEvent":    "timeout_ns hold_as",
	"Fill":        "span seed",
	"Compare":     "spans seed",
	"Start":       "ops repeat interval_ns",
	"Await":       "timeout_ns stop",
	"Sleep":       "ns",
}

// meanings says what a refused field stands for. One that is not here goes by its name alone.
var meanings = map[string]string{
	"Op.create_pool":          "SRQ pools",
	"Op.pool_init":            "SRQ pools",
	"Op.pool_get":             "SRQ pools",
	"Op.pool_put":             "SRQ pools",
	"Op.pool_destroy":         "SRQ pools",
	"Open.dca":                "DCA",
	"CreateQp.dca":            "DCA",
	"CreateQp.packet_credits": "packet credits",
	"CreateQp.other_flag":     "a vendor's create flag",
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
	"Kill.by_oom_killer":      "the OOM killer",
}

// vet finds the causes that show without translating.
func vet(file *replayfile.File, calls []*replayfile.Step) *RefusalError {
	refusal := &RefusalError{}
	if proto.Size(file.GetSettings()) > 0 {
		refusal.add("device settings")
	}
	processes, killed := map[string]bool{}, map[string]bool{}
	for _, step := range calls {
		if observes(step.GetOp()) {
			continue
		}
		refusal.vetFields(step.ProtoReflect())
		if step.GetOp() == nil && step.GetKill() == nil {
			continue
		}
		if processes[step.GetProcess()] = true; len(processes) > 1 {
			refusal.add("several processes")
		}
		if killed[step.GetProcess()] {
			refusal.add("calls after a kill")
		}
		killed[step.GetProcess()] = step.GetKill() != nil
	}
	return refusal
}

// observes reports whether an op only tells the harness something, and calls no verb.
func observes(op *wire.Op) bool {
	switch op.GetVerb().(type) {
	case *wire.Op_Read, *wire.Op_QueryPinned, *wire.Op_QueryDca, *wire.Op_QueryPool:
		return true
	}
	return false
}

func (e *RefusalError) vetFields(message protoreflect.Message) {
	switch m := message.Interface().(type) {
	case *wire.Result:
		return // A symptom is only described.
	case *wire.Op:
		if observes(m) {
			return
		}
	case *wire.Shortage:
		if m.GetMallocs() >= wire.Never {
			return // It only traces.
		}
	}
	name, fields := message.Descriptor().Name(), message.Descriptor().Fields()
	if len(message.GetUnknown()) > 0 {
		e.add(fmt.Sprintf("an unknown field of %s", name))
	}
	known := strings.Fields(understood[name])
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !message.Has(field):
		case !slices.Contains(known, string(field.Name())):
			e.add(describe(name, field.Name()))
		case field.Message() == nil:
		case field.IsList():
			for list, j := message.Get(field).List(), 0; j < list.Len(); j++ {
				e.vetFields(list.Get(j).Message())
			}
		default:
			e.vetFields(message.Get(field).Message())
		}
	}
}

func describe(message, field protoreflect.Name) string {
	path := fmt.Sprintf("%s.%s", message, field)
	if meaning, ok := meanings[path]; ok {
		return fmt.Sprintf("%s (%s)", meaning, field)
	}
	return path
}
