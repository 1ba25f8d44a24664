package emitc

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func emit(t *testing.T, calls []*replayfile.Step) string {
	t.Helper()
	source, err := Emit(&replayfile.File{}, calls)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(source)
}

// compile returns the program's path.
func compile(t *testing.T, source string, more ...string) string {
	t.Helper()
	g, program := NewWithT(t), filepath.Join(t.TempDir(), "repro")
	g.Expect(os.WriteFile(program+".c", []byte(source), 0o600)).To(Succeed())
	arguments := append([]string{"-Wall", "-Wextra", "-Werror", "-o", program, program + ".c"}, more...)
	output, err := exec.Command("cc", append(arguments, "-libverbs", "-lpthread")...).CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	return program
}

func TestEveryVerbCompilesWithNoWarning(t *testing.T) {
	t.Parallel()
	compile(t, emit(t, steps(traffic()...)))
	compile(t, emit(t, append(steps(oddities()...), kill)))
	compile(t, emit(t, steps(extended()...)))
}

func TestOpsBecomeTheBindingsCalls(t *testing.T) {
	source := strings.Join(strings.Fields(emit(t, steps(traffic()...))+emit(t, steps(oddities()...))+
		emit(t, steps(extended()...))), " ")
	for _, call := range []string{
		".qp_state = IBV_QPS_RTR, .ah_attr = own_address, .dest_qp_num = qp7->qp_num, .path_mtu = IBV_MTU_1024, " +
			".rq_psn = 7,",
		"ibv_modify_qp(qp6, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)",
		".sg_list = SGES({ mr4.addr + 1024, 33, mr4.lkey }, { mr4.addr + 2048, 67, mr4.lkey }), .num_sge = 2, .next " +
			"= &wr[1] }",
		"ibv_post_srq_recv(srq5, wr, &bad)",
		"ibv_post_recv(qp6, wr, &bad)",
		".wr.atomic = { .remote_addr = mr4.addr + 520, .rkey = mr4.rkey, .compare_add = 1, .swap = 0 }",
		".wr.ud = { .ah = ah8, .remote_qpn = qp6->qp_num, .remote_qkey = 0xffffffff }",
		"mr4.lkey ^ 0xffffffff",
		"attr = elsewhere(GID(0), 0); CREATE(ah8,",
		".timeout = 255",
		".send_ops_flags = 0x305, }; CREATE(qp6, ibv_create_qp_ex(pd2->context, &init))",
		"SGES({ mr4.start + 1, 2, mr4.lkey }), .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_FENCE | " +
			"IBV_SEND_INLINE",
		".bind_mw = { .mw = mw15.mw, .rkey = mw15.rkey ^ 0x1, .bind_info = { .mr = mr4.mr, .addr = mr4.addr + 8,",
		".invalidate_rkey = mw15.rkey ^ 0x1",
		"post_extended(qp6, wr, AS_LISTS) ?: note_binds(wr)",
		"poll_cq(cq3, start_poll, 1, 2, 0)", "poll_cq(cq3, ibv_poll_cq, 16, 2, 0)",
		"by_route(by_link(elsewhere(GID([0] = 0xff, [15] = 0x1), 49152), PORT, 3, 0), 2, 9, 0, 0)",
		"(IBV_QP_STATE | IBV_QP_PORT | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_CUR_STATE | IBV_QP_PATH_MIG_STATE | " +
			"IBV_QP_ALT_PATH) ^ 0x1",
		"fail_nth(4); CREATE(cq3, ibv_create_cq(context1, -1,",
	} {
		NewWithT(t).Expect(source).To(ContainSubstring(call))
	}
}

func TestOnlyWhatIsUsedIsEmitted(t *testing.T) {
	g := NewWithT(t)
	plain := emit(t, steps(open, allocPD))
	g.Expect(plain).NotTo(MatchRegexp(`pthread_|fail.nth|struct region|own_address|poll_cq|payload|DESTROY`))

	tracing := &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: wire.Never}, Trace: true}
	observed := steps(short(open, tracing), on(0, &wire.Read{Span: span(0, 1)}), short(allocPD, inKernel(wire.Never)),
		on(ctx, &wire.QueryDca{}), on(0, &wire.QueryPinned{}))
	observed[len(observed)-1].Process = "another"
	g.Expect(emit(t, observed)).To(Equal(plain))
}

func TestHostileTextStaysComment(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const hostile = "*/ /* a\n#error b\r#error c\\\n#error d??/\n???/ \x00\xff\u202e %s {{.}} //@ (\nend\\ \t"
	calls := steps(open)
	calls[0].Process = hostile
	source, err := Emit(&replayfile.File{
		Finding: &replayfile.Finding{Title: hostile, Detail: hostile, KernelLog: strings.Repeat(hostile, 99)},
		Stack:   &replayfile.Stack{Plugin: hostile, KernelRelease: hostile, Modules: []string{hostile}},
		Trial:   &replayfile.Trial{Point: &wire.Point{Stack: []string{hostile}}},
	}, calls)
	g.Expect(err).NotTo(HaveOccurred())
	head, _, _ := strings.Cut(string(source), "#define _GNU_SOURCE")
	g.Expect(head).To(And(MatchRegexp(`^(//.*\n)+$`), ContainSubstring("// #error b"), ContainSubstring("[...]")))
	compile(t, string(source), "-trigraphs")
}
