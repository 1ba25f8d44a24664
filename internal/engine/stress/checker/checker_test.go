package checker

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	toERR = `
		#5 modify_qp{state:ERR}`
	noCompletion = `
		probe #3 poll{count:1 timeout_ns:100}
		probe #3 poll{count:1 timeout_ns:1}`
	noEvent = `
		probe #1 get_event{timeout_ns:100}`
	wrongBytes = " -> comparison{differing_bytes:1}"
	destroyed  = " -> task{done:true results{}}"
)

var (
	written  = linked + post(2, "")
	sent     = linked + recv(5, 1, 8) + post(2, "opcode:SEND gather"+span(2, 8))
	received = polled(1, "opcode:WC_RECV length:8")
	// crossed has taken an SRQ below its limit.
	crossed = srqLinked + recv(6, 1, 0) + line("#6 modify_srq{limit:1}") + post(2, "opcode:SEND") +
		polled(1, "opcode:WC_RECV")
	underEvent = crossed + line("#5 destroy{}") + line("drained:true") +
		line("probe #1 get_event{hold_as:%d} -> event{type:SRQ_LIMIT_REACHED object:6}", OwnHandles+1) +
		line("probe #own2 start{ops{handle:6 destroy{}}}")
	staleKey = linked + line("#8 reg_mr{pd:2 length:8 access:3}") + line("#8 dereg_mr{}") +
		post(2, "gather"+span(2, 8)+" remote{mr:8}")
	dcaWritten = withDCA("") + connect(5, 5) + post(2, "")
	dcaIdle    = dcaWritten + polled(2, "opcode:WC_RDMA_WRITE")
	filled     = `
		fill #own1 create_cq{}
		fill #own2 create_cq{}
		fill #own3 create_cq{} -> ENOMEM
		probe #own1 destroy{}
		fill #own4 create_cq{}`
)

// failing has, for each symptom, a history whose last line shows it.
var failing = map[string]string{
	"alloc_pd fails with EINVAL":                       opened + line("#8 alloc_pd{context:1} -> EINVAL"),
	"modify_qp_err fails with EIO":                     linked + toERR + " -> EIO",
	"resize_cq fails with EINVAL":                      opened + line("#3 resize_cq{entries:4} -> EINVAL"),
	"map_memory fails with EINVAL":                     line("#1 map_memory{length:8} -> EINVAL"),
	"destroy_cq fails with EBUSY":                      opened + line("#3 destroy{} -> EBUSY"),
	"destroy_cq fails with EBUSY beside other threads": opened + line("t1 #3 destroy{} -> EBUSY"),
	"alloc_pd fails and sets no error": opened +
		line("#8 alloc_pd{context:1} shortage{mallocs:0} -> returned:-1"),
	"a verb on one of several threads does not return": opened + line("t1 #3 destroy{} -> none") +
		" \nreturns{stuck_ns:1}",
	"destroy_pd of one in use is accepted":          opened + line("#2 destroy{}"),
	"the device has room for fewer cqs than before": filled + line("fill #own5 create_cq{} -> ENOMEM"),

	"create_qp with an undefined flag is accepted": withCredits + qp(5, "other_flag:UNDEFINED"),
	"create_qp with packet credits for UD is accepted": withCredits +
		line("#5 create_qp{pd:2 type:UD send_cq:3 recv_cq:3 packet_credits:true}"),
	"create_qp with packet credits for XRC_RECV is accepted": withCredits + line("#8 open_xrcd{context:1}") +
		line("#5 create_qp{type:XRC_RECV xrcd:8 packet_credits:true}"),
	"create_qp with packet credits that the device lacks is accepted": withCredits +
		line(`setup settings{without:"packet-credits"}`) + qp(5, "packet_credits:true"),
	"a QP is not in the state that it was given": linked + line("#5 query_qp{} -> qp{state:ERR}"),

	"a completion is of no request": linked + polled(9, ""),
	"a request completes twice, or after its turn": written + polled(2, "opcode:WC_RDMA_WRITE") +
		polled(2, "opcode:WC_RDMA_WRITE"),
	"a request ends again after a disruption": written + polled(2, "opcode:WC_RDMA_WRITE") +
		line("aftermath{completions{id:2 status:WR_FLUSH_ERR}}"),
	"a send completes on another QP or CQ": written +
		line("#3 poll{count:1} -> completions{entries{id:2 qp_number:6}}"),
	"a send completes with another opcode": written + polled(2, "opcode:WC_SEND"),
	"a send that is not signalled completes": linked + line("#5 post_send{requests{id:2}}") +
		polled(2, "opcode:WC_RDMA_WRITE"),
	"a send that cannot arrive succeeds": staleKey + polled(2, "opcode:WC_RDMA_WRITE"),
	"a send succeeds after one that failed": written + post(3, "") + toERR + polled(2, "status:WR_FLUSH_ERR") +
		polled(3, "opcode:WC_RDMA_WRITE"),
	"a send fails with RETRY_EXC_ERR": written + polled(2, "status:RETRY_EXC_ERR"),
	"a send in ERR is not flushed":    linked + toERR + post(2, "") + polled(2, "status:GENERAL_ERR"),
	"sends complete out of order":     written + post(3, "") + polled(3, "opcode:WC_RDMA_WRITE"),
	"a send never completes":          written + noCompletion,
	"a send is not flushed":           written + toERR + noCompletion,

	"a receive is not flushed":                         linked + recv(5, 1, 0) + toERR + noCompletion,
	"a message never arrives":                          sent + noCompletion,
	"a send succeeds and no receive completes":         sent + polled(2, "") + noCompletion,
	"a receive completes that no message has taken":    linked + recv(5, 1, 0) + polled(1, "opcode:WC_RECV"),
	"a receive fails with LOC_LEN_ERR":                 sent + polled(1, "status:LOC_LEN_ERR"),
	"receives complete out of order":                   sent + recv(5, 3, 8) + polled(3, "opcode:WC_RECV length:8"),
	"a receive completes with another opcode":          sent + polled(1, "opcode:WC_RECV_RDMA_WITH_IMM length:8"),
	"a receive has another length than its message":    sent + polled(1, "opcode:WC_RECV length:7"),
	"a receive has another immediate than its message": sent + polled(1, "opcode:WC_RECV length:8 immediate:0"),
	"a datagram arrives twice, or was never sent":      datagrams + polled(1, "opcode:WC_RECV length:40 immediate:9"),
	"a receive completes on another QP or CQ": sent +
		line("#3 poll{count:1} -> completions{entries{id:1 qp_number:6}}"),

	"a message carries wrong bytes": sent + received + line("probe #0 compare{seed:2}") + wrongBytes,
	"a write carries wrong bytes": linked + post(2, "gather"+span(2, 8)+" remote"+span(3, 0)) +
		polled(2, "opcode:WC_RDMA_WRITE") + line("probe #0 compare{seed:2}") + wrongBytes,
	"a read carries wrong bytes": linked + post(2, "opcode:RDMA_READ gather"+span(2, 8)+" remote"+span(3, 0)) +
		polled(2, "opcode:WC_RDMA_READ") + line("probe #0 compare{seed:2}") + wrongBytes,

	"create_srq beyond max_srq_wr is accepted": opened + line("#6 create_srq{pd:2 attr{max_wr:101 max_sge:1}}"),
	"create_srq grants less than was asked for": opened +
		line("#6 create_srq{pd:2 attr{max_wr:4 max_sge:1}} -> srq{max_wr:3 max_sge:1}"),
	"an SRQ has another limit than it was given": withSRQ + line("#6 query_srq{} -> srq{limit:1}"),
	"a resize below the posted receives is accepted": withSRQ + line("setup profile{srq_resize_too_small:EINVAL}") +
		line("#6 post_recv{requests:[{id:1},{id:2},{id:3},{id:4}]}") + line("#6 modify_srq{max_wr:1}"),
	"a receive for a full SRQ is accepted": withSRQ + line("setup profile{srq_full:ENOMEM}") +
		line("#6 post_recv{requests:[{id:1},{id:2},{id:3},{id:4},{id:5}]}"),
	"bad_wr is not the request that was refused": withSRQ + line("setup profile{srq_full:ENOMEM}") +
		line("#6 post_recv{requests:[{id:1},{id:2},{id:3},{id:4},{id:5}]} -> ENOMEM bad_wr:0"),
	"a receive with too many entries is accepted": withSRQ + line("setup profile{srq_too_many_entries:EINVAL}") +
		line("#6 post_recv{requests{id:1 scatter%s scatter%s}}", span(1, 8), span(2, 8)),
	"post_recv to a QP that has an SRQ is accepted": srqLinked + line("setup profile{post_recv_with_srq:EINVAL}") +
		recv(5, 1, 0),

	"an SRQ falls below its limit and raises no event": crossed + noEvent,
	"a QP with an SRQ enters ERR and raises no event":  srqLinked + toERR + noEvent,
	"SRQ_LIMIT_REACHED is raised with no cause": crossed + event("SRQ_LIMIT_REACHED", 6) +
		event("SRQ_LIMIT_REACHED", 6),
	"a completion event is raised with no cause": opened + line("#8 create_channel{context:1}") +
		line("#9 create_cq{context:1 entries:4 channel:8}") + line("#9 arm_cq{}") +
		line("#8 get_cq_event{} -> notified:9") + line("#8 get_cq_event{} -> notified:9"),
	"QP_FATAL is raised with no cause":     linked + event("QP_FATAL", 5),
	"CQ_ERR is raised with no cause":       opened + event("CQ_ERR", 3),
	"DEVICE_FATAL is raised with no cause": opened + event("DEVICE_FATAL", 0),
	"destroy_srq returns before its events are acknowledged": underEvent + line("probe #own2 await{timeout_ns:1}") +
		destroyed,
	"destroy_srq does not return once its events are acknowledged": underEvent + line("probe #own1 ack_event{}") +
		line("probe #own2 await{timeout_ns:100}"),

	"a pool that has a free SRQ lends none":       withPool + line("#7 pool_get{}"),
	"a pool lends an SRQ that is not free":        withPool + line("#7 pool_get{} -> borrowed:6"),
	"a pool lends its SRQs out of turn":           withPool + line("#7 pool_get{} -> borrowed:9"),
	"a pool has other SRQs than it was given":     withPool + line("probe #7 query_pool{} -> pool{free:8}"),
	"pool_put of a free SRQ is accepted":          withPool + line("#7 pool_put{srq:8}"),
	"pool_destroy with an SRQ in use is accepted": withPool + qp(5, "srq:8") + line("#7 pool_destroy{}"),

	"a send in INIT is accepted": withDCA("") + line("#5 modify_qp{state:INIT}") + post(2, "opcode:SEND"),
	"post_send fails with ENOMEM": withDCA("max_bytes:1 unit_bytes:8192") + connect(5, 5) +
		buffers("qps{buffer:DETACHED bytes:4096}") + post(2, "") + " -> ENOMEM",
	"a QP uses the DCA pool against its request, or does not": withDCA("") + buffers("qps{buffer:ORDINARY}"),
	"a QP that needs none has a DCA buffer":                   withDCA("") + buffers("qps{buffer:ATTACHED}"),
	"a QP loses its DCA buffer while it needs it":             dcaWritten + buffers("qps{buffer:DETACHED}"),
	"the DCA pool's pages in use are not those of its QPs": dcaWritten +
		buffers("qps{buffer:ATTACHED bytes:4096} usage{total_bytes:65536}"),
	"the DCA pool does not grow by its unit": dcaWritten +
		buffers("qps{buffer:ATTACHED bytes:4096} usage{total_bytes:4096}"),
	"an idle QP never gives its DCA buffer back": dcaIdle + buffers("qps{buffer:ATTACHED}") +
		line("probe #0 sleep{ns:3000000100}") + buffers("qps{buffer:ATTACHED}"),
	"a DCA QP writes requests straight to the device": dcaWritten +
		line("view{objects{kind:QP number:5 direct_wqes:1}}"),

	"the library does not report the device's packet credits as they are": opened +
		line(`view{capabilities:"packet-credits"}`),
	"a QP has another credit mode than it was asked for": linked +
		line("view{objects{kind:QP number:5 packet_credits:true}}"),
	"a requester sends more packets than it was granted": withCredits + qp(5, "packet_credits:true") + connect(5, 5) +
		line("packets{%s}", flight(1, "opcode:SEND_FIRST")+flight(2, "opcode:SEND_LAST psn:1")),
	"a requester sends more than one message past its credits": linked +
		line("packets{%s}", flight(1, "opcode:SEND_ONLY")+flight(2, "opcode:SEND_ONLY psn:1")),
	"a responder advertises more receives than were posted": linked +
		line("packets{%s}", flight(1, "opcode:ACKNOWLEDGE code:1")),
}

func TestEachSymptomShowsAtTheLastLineOfItsHistoryAndNoSooner(t *testing.T) {
	for symptom, text := range failing {
		t.Run(symptom, func(t *testing.T) {
			g, verdict := NewWithT(t), Check(write(t, text))
			g.Expect(verdict).To(HaveField("Symptom", symptom))
			g.Expect(verdict.ByReference).To(Equal(strings.HasPrefix(symptom, "a pool ")))
			g.Expect(Check(write(t, text[:strings.LastIndex(text, "\n")]))).To(BeZero())
		})
	}
}

func TestAReceiveThatIsPostedInERRHasToBeFlushed(t *testing.T) {
	NewWithT(t).Expect(Check(write(t, linked+toERR+recv(5, 1, 8)+noCompletion))).
		To(HaveField("Symptom", "a receive is not flushed"))
}

func TestEachSymptomInTheSourceHasAHistory(t *testing.T) {
	g, tested := NewWithT(t), strings.Join(slices.Collect(maps.Keys(failing)), "\n")
	files, err := filepath.Glob("*.go")
	g.Expect(err).NotTo(HaveOccurred())
	// These give the place of the words among the arguments.
	takers, found := map[string]int{"require": 1, "requireOfPool": 1, "refuse": 0, "failure": 0, "wantCompare": 0}, 0
	expect := func(words ast.Node) {
		for node := range ast.Preorder(words) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value)
				g.Expect(strings.Contains(tested, text)).To(BeTrue(), "no history shows %q", text)
				found++
			}
		}
	}
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.Contains(name, "_test") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		g.Expect(err).NotTo(HaveOccurred())
		for node := range ast.Preorder(file) {
			if due, ok := node.(*ast.FuncDecl); ok && due.Name.Name == "Due" {
				expect(due)
			}
			if call, ok := node.(*ast.CallExpr); ok {
				method, _ := call.Fun.(*ast.SelectorExpr)
				for taker, place := range takers {
					if method != nil && method.Sel.Name == taker {
						expect(call.Args[place])
					}
				}
			}
		}
	}
	g.Expect(found).To(BeNumerically(">", len(failing)/2))
}

func TestCleanHistoriesPass(t *testing.T) {
	for name, text := range map[string]string{
		"a message from nothing to nothing": sent + received + polled(2, "") + line("probe #0 compare{seed:2}") +
			noCompletion + noEvent + line("#2 destroy{} -> EBUSY") + `
			#5 destroy{}
			#4 destroy{}
			#3 destroy{}
			#2 destroy{}
			#1 destroy{}`,
		"the end of a peer leaves a send open": opened + qp(5, "") + qp(8, "") + connect(5, 8) + connect(8, 5) +
			post(2, "") + line("#8 destroy{}") + noCompletion + polled(2, "status:RETRY_EXC_ERR"),
		"a wait that is too short to tell": written + line("probe #3 poll{count:1 timeout_ns:99}") +
			line("probe #3 poll{count:1 timeout_ns:1}"),
		"a completion starts the wait again": written + post(3, "") + line("probe #3 poll{count:1 timeout_ns:100}") +
			polled(2, "opcode:WC_RDMA_WRITE") + line("probe #3 poll{count:1 timeout_ns:1}"),
		"a lost packet adds to the wait":       written + line("mishap{source_qp:5}") + noCompletion,
		"a send that has no receive stays":     linked + post(2, "opcode:SEND") + noCompletion,
		"a datagram is lost":                   datagrams + polled(2, "") + noCompletion,
		"a stale key fails":                    staleKey + polled(2, "status:REM_ACCESS_ERR") + event("QP_FATAL", 5),
		"ERR leaves what is in flight open":    written + toERR + polled(2, "status:RETRY_EXC_ERR"),
		"a destroy may take completions along": written + line("#5 destroy{}") + noCompletion,
		"a destroy may leave them":             written + line("#5 destroy{}") + polled(2, "opcode:WC_RDMA_WRITE"),
		"a limit fires once":                   crossed + event("SRQ_LIMIT_REACHED", 6) + noEvent,
		"a rule is spared":                     line(`setup spared:"SRQ-14"`) + srqLinked + toERR + noEvent,
		"a port changes":                       opened + event("PORT_ACTIVE", 0),
		"a driver lacks resize":                opened + line("#3 resize_cq{entries:4} -> EOPNOTSUPP"),
		"a shortage makes nothing":             opened + qp(5, "") + " shortage{mallocs:0} -> ENOMEM" + qp(5, ""),
		"the device has as much room as before": filled +
			line("fill #own5 create_cq{}\nfill #own6 create_cq{} -> ENOMEM"),
		"a destroy waits for its event": underEvent + line("probe #own2 await{timeout_ns:1}") +
			line("probe #own1 ack_event{}") + line("probe #own2 await{timeout_ns:100}") + destroyed,
		"the last one back is lent first": withPool + `
			#7 pool_get{} -> borrowed:8
			#7 pool_get{} -> borrowed:9
			#7 pool_get{}
			#7 pool_put{srq:8}
			#7 pool_put{srq:9}
			#7 pool_get{} -> borrowed:9`,
		"a race shuffles a pool": withPool + line("t1 #7 pool_get{} -> borrowed:9\nt2 #7 pool_get{} -> borrowed:8"),
		"a poll sees a later call of its race": linked +
			line("t1 #3 poll{count:1} -> completions{entries{id:2 qp_number:5 opcode:WC_RDMA_WRITE}}") +
			line("t2 #5 post_send{requests{id:2 signaled:true}}"),
		"a killed process leaves nothing due": written + line("t1 #4 destroy{} -> none") +
			line(`process:"a" kill:SIGKILL`) + line("@b #11 open{}\n@b #13 create_cq{context:11 entries:1}") +
			strings.ReplaceAll(noCompletion, "probe #3", "@b probe #13"),
		"a batch that broke is not judged": opened + line("t1 #3 destroy{} -> EINVAL\nreturns{broken:true}"),
		"a full DCA pool refuses a post": withDCA("max_bytes:1 unit_bytes:4096") + connect(5, 5) +
			buffers("qps{buffer:DETACHED bytes:4096}") + post(2, "") + " -> ENOMEM bad_wr:0" + noCompletion,
		"an idle buffer goes in time": dcaIdle + line("probe #0 sleep{ns:3000000100}") +
			buffers("qps{buffer:DETACHED}"),
		"a requester keeps to its grant": withCredits + qp(5, "packet_credits:true") + connect(5, 5) + line(
			"packets{%s}", flight(1, "opcode:SEND_FIRST")+flight(2, "opcode:ACKNOWLEDGE code:1")+
				flight(3, "opcode:SEND_LAST psn:1")),
	} {
		t.Run(name, func(t *testing.T) { NewWithT(t).Expect(Check(write(t, text))).To(BeZero()) })
	}
}

func TestWhatCannotBeHeldAgainstTheDriverAbandonsTheEpisode(t *testing.T) {
	const low = "\nmemory_pressure:true"
	crowd := opened
	for handle := range FewObjects {
		crowd += line("#%d alloc_pd{context:1}", 100+handle)
	}
	for reason, text := range map[string]string{
		"alloc_pd fails with ENOMEM":       opened + low + line("#8 alloc_pd{context:1} -> ENOMEM"),
		"alloc_pd fails with ENOSPC":       crowd + " -> ENOSPC",
		"a send fails with RETRY_EXC_ERR":  written + low + polled(2, "status:RETRY_EXC_ERR"),
		"a QP fails":                       linked + low + event("QP_FATAL", 5),
		"a call cannot be judged: destroy": opened + line("t1 #3 resize_cq{entries:4}\nt2 #3 destroy{} -> EINVAL"),
	} {
		NewWithT(t).Expect(Check(write(t, text))).To(Equal(Verdict{Abandoned: reason}))
	}
}
