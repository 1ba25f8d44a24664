package checker

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
)

// A written history has one line for each call, with its op and its result as text protos:
//
//	[@PROCESS] [tTHREAD] [probe|fill] #HANDLE OP [-> [ERRNO] RESULT]
//
// With no result it succeeds, and with "-> none" it never returns. Neighbouring calls on threads return together.
// A line that starts with "setup" adds to the setup, and any other is a record.
var callLine = regexp.MustCompile(`^(?:@(\w+) )?(?:t(\d) )?(?:(probe|fill) )?#(\w+) (.*?)(?: -> (E[A-Z]+)? ?(.*))?$`)

const usualSetup = `patience_ns:100 profile{} device{features:["srq","srq-resize","xrc","atomics"] max_srq_wr:100
	max_qp_wr:100 completion_vectors:1 mtu:1024 page_bytes:4096}`

func write(t *testing.T, text string) *history.History {
	t.Helper()
	parse := func(text string, into proto.Message) {
		t.Helper()
		more := into.ProtoReflect().New().Interface()
		NewWithT(t).Expect(prototext.Unmarshal([]byte(text), more)).To(Succeed(), text)
		proto.Merge(into, more)
	}
	h, pending := &history.History{Setup: &history.Setup{}}, &history.Returns{}
	parse(usualSetup, h.Setup)
	flush := func() {
		if len(pending.Calls) > 0 {
			h.Records, pending = append(h.Records, &history.Record{Returns: pending}), &history.Returns{}
		}
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		parts, record := callLine.FindStringSubmatch(line), &history.Record{}
		switch {
		case line == "":
		case strings.HasPrefix(line, "setup "):
			parse(strings.TrimPrefix(line, "setup "), h.Setup)
		case parts == nil:
			parse(line, record)
			if record.Returns != nil {
				proto.Merge(pending, record.Returns)
				continue
			}
			// A kill comes in the middle of a race.
			if record.Kill == history.Kill_NONE {
				flush()
			}
			h.Records = append(h.Records, record)
		default:
			if parts[2] == "" {
				flush()
			}
			// Handles such as own1 are those of probes.
			handle, _ := strconv.Atoi(strings.TrimPrefix(parts[4], "own"))
			if strings.HasPrefix(parts[4], "own") {
				handle += OwnHandles
			}
			parse(fmt.Sprintf("process:%q thread:%s purpose:%s op{handle:%d %s}", cmp.Or(parts[1], "a"),
				cmp.Or(parts[2], "0"), strings.ToUpper(cmp.Or(parts[3], "step")), handle, parts[5]), record)
			returned := &history.Return{}
			if parts[7] != "none" {
				returned.Result = &wire.Result{Returned: wire.Errno_value[parts[6]]}
				parse(cmp.Or(parts[7], usualResult(h.Setup, record.Op)), returned.Result)
			}
			h.Records, pending.Calls = append(h.Records, record), append(pending.Calls, returned)
			if parts[2] == "" {
				flush()
			}
		}
	}
	flush()
	return h
}

// usualResult gives a QP its handle for a number, and an SRQ what it asks for.
func usualResult(setup *history.Setup, op *wire.Op) string {
	switch {
	case op.GetOpen() != nil:
		return fmt.Sprintf("device{%v}", setup.Device)
	case op.GetCreateQp() != nil:
		return fmt.Sprintf("qp{number:%d}", op.GetHandle())
	case op.GetCreateSrq() != nil:
		return fmt.Sprintf("srq{%v}", op.GetCreateSrq().GetAttr())
	}
	return ""
}

// The usual objects: context 1, PD 2, CQ 3, region 4, QP 5 with a link to itself, and SRQ 6.
const (
	inContext = `
		#2 alloc_pd{context:1}
		#3 create_cq{context:1 entries:16}
		#4 reg_mr{pd:2 length:4096 access:15}`
	opened = `
		#1 open{}` + inContext
	withSRQ = opened + `
		#6 create_srq{pd:2 attr{max_wr:4 max_sge:1}}`
	withPool = opened + `
		#7 create_pool{pd:2}
		#7 pool_init{srqs:[8,9] attr{max_wr:4 max_sge:1}}`
	withCredits = `
		setup device{features:"packet-credits"}` + opened
)

var (
	linked    = opened + qp(5, "") + connect(5, 5)
	srqLinked = withSRQ + qp(5, "srq:6") + connect(5, 5)
	datagrams = opened + `
		#5 create_qp{pd:2 type:UD send_cq:3 recv_cq:3 cap{max_send_wr:4 max_recv_wr:4 max_recv_sge:1}}
		#5 modify_qp{state:INIT}
		#5 modify_qp{state:RTR}
		#5 modify_qp{state:RTS}
		#8 create_ah{pd:2}` + recv(5, 1, 64) +
		post(2, "opcode:SEND_WITH_IMM immediate:2 datagram{ah:8 qp{handle:5}}")
)

// withDCA has a QP 5 that only sends, and takes its buffer from a pool.
func withDCA(pool string) string {
	return line(`setup device{features:"dca"}`) + line("#1 open{dca{%s}}", pool) + inContext +
		line("#5 create_qp{pd:2 type:RC send_cq:3 recv_cq:3 dca:true cap{max_send_wr:4}}")
}

func line(format string, arguments ...any) string { return "\n" + fmt.Sprintf(format, arguments...) }

func qp(handle int, more string) string {
	return line("#%d create_qp{pd:2 type:RC send_cq:3 recv_cq:3 %s %s}", handle, more,
		"cap{max_send_wr:4 max_recv_wr:4 max_send_sge:1 max_recv_sge:1}")
}

func connect(handle, peer int) string {
	return line("#%d modify_qp{state:INIT}", handle) +
		line("#%d modify_qp{state:RTR peer{handle:%d} mtu:1024}", handle, peer) +
		line("#%d modify_qp{state:RTS timeout:18 rnr_retry:7}", handle)
}

// span gives each request bytes of its own in region 4.
func span(id, length int) string { return fmt.Sprintf("{mr:4 offset:%d length:%d}", 100*id, length) }

func recv(queue, id, length int) string {
	if length == 0 {
		return line("#%d post_recv{requests{id:%d}}", queue, id)
	}
	return line("#%d post_recv{requests{id:%d scatter%s}}", queue, id, span(id, length))
}

// post is a signalled request on QP 5.
func post(id int, request string) string {
	return line("#5 post_send{requests{id:%d signaled:true %s}}", id, request)
}

// polled is a poll of CQ 3 that finds a completion of QP 5.
func polled(id int, completion string) string {
	return line("#3 poll{count:1} -> completions{entries{id:%d qp_number:5 %s}}", id, completion)
}

func event(kind string, object int) string {
	return line("#1 get_event{} -> event{type:%s object:%d}", kind, object)
}

func buffers(state string) string { return line("probe #1 query_dca{qps:5} -> dca{%s}", state) }

// flight is a packet from QP 5 to itself, which arrives at once.
func flight(at int, packet string) string {
	return fmt.Sprintf("flights{sent_ns:%d arrivals_ns:%[1]d packet{source_qp:5 destination_qp:5 %s}} ", at, packet)
}
