package emitc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var postCases = []opCase{
	claim("requests RecvRequest.id scatter"+spanFields, (*statement).postRecv),
	claim(`requests classic abort as_lists flags_inline SendRequest.id opcode gather signaled immediate remote
		compare_or_add swap datagram inline fenced solicited window_access srq
		Datagram.ah qp qkey QpRef.handle`+spanFields, (*statement).postSend),
}

func (s *statement) postRecv(post *wire.PostRecv) []string {
	verb := "ibv_post_recv"
	if s.ownKind() == wire.Object_SRQ {
		verb = "ibv_post_srq_recv"
	}
	s.chain("struct ibv_recv_wr *bad,", lists.Map(post.GetRequests(), func(r *wire.RecvRequest) fields {
		return s.request(r.GetId(), r.GetScatter(), s.spanAddress)
	}))
	return s.try("%s(%s, wr, &bad)", verb, s.own())
}

func (s *statement) postSend(post *wire.PostSend) []string {
	declaration, call := "struct ibv_send_wr *bad,", "ibv_post_send(%s, wr, &bad)"
	if s.isExtended() && !post.GetClassic() {
		options := chosen(map[string]bool{"ABORT": post.GetAbort(), "AS_LISTS": post.GetAsLists(),
			"FLAGS_INLINE": post.GetFlagsInline()})
		declaration, call = "struct ibv_send_wr", "post_extended(%s, wr, "+cmp.Or(strings.Join(options, " | "), "0")+")"
	}
	binds := func(request *wire.SendRequest) bool { return request.GetOpcode() == wire.Opcode_BIND_MW }
	if slices.ContainsFunc(post.GetRequests(), binds) && !post.GetAbort() {
		call += " ?: note_binds(wr)"
	}
	s.chain(declaration, lists.Map(post.GetRequests(), s.sendRequest))
	return s.try(call, s.own())
}

func (s *statement) request(id uint64, spans []*wire.Span, address func(*wire.Span) string) (wr fields) {
	wr.set("wr_id", literal(id))
	if len(spans) > 0 {
		wr.set("sg_list", s.entries(spans, address))
		wr.number("num_sge", uint32(len(spans)))
	}
	return wr
}

func sendFlags(request *wire.SendRequest) []string {
	return chosen(map[string]bool{"IBV_SEND_SIGNALED": request.GetSignaled(), "IBV_SEND_FENCE": request.GetFenced(),
		"IBV_SEND_SOLICITED": request.GetSolicited(), "IBV_SEND_INLINE": request.GetInline()})
}

func (s *statement) sendRequest(request *wire.SendRequest) fields {
	address := s.spanAddress
	if request.GetInline() {
		address = s.ownBytes
	}
	wr, opcode := s.request(request.GetId(), request.GetGather(), address), request.GetOpcode()
	wr.set("opcode", constant("IBV_WR_", opcode))
	wr.flags("send_flags", sendFlags(request))
	if request.GetSrq() != 0 {
		wr.set("qp_type.xrc.remote_srqn", "srq_number("+s.need(wire.Object_SRQ, request.GetSrq())+")")
	}
	remote := request.GetRemote()
	if remote != nil && (opcode == wire.Opcode_LOCAL_INV || opcode == wire.Opcode_SEND_WITH_INV) {
		wr.set("invalidate_rkey", s.key(remote, "rkey"))
		remote = nil
	} else if request.GetImmediate() != 0 {
		wr.set("imm_data", "htobe32("+literal(request.GetImmediate())+")")
	}

	// These share a union, in which the binding writes a datagram's last.
	var target fields
	if to := request.GetDatagram(); to != nil {
		target.set("ah", s.need(wire.Object_AH, to.GetAh()))
		target.set("remote_qpn", s.qpNumber(to.GetQp()))
		target.number("remote_qkey", to.GetQkey())
		wr.nest("wr.ud", target)
	} else if opcode == wire.Opcode_BIND_MW {
		target.set("mw", s.need(wire.Object_MW, remote.GetWindow())+".mw")
		target.set("rkey", s.key(remote, "rkey"))
		target.nest("bind_info", s.bindInfo(request))
		wr.nest("bind_mw", target)
	} else if remote != nil {
		target.set("remote_addr", s.spanAddress(remote))
		target.set("rkey", s.key(remote, "rkey"))
		member := "wr.rdma"
		if ops.OpcodeOf(opcode).Atomic {
			member = "wr.atomic"
			target.set("compare_add", literal(request.GetCompareOrAdd()))
			target.set("swap", literal(request.GetSwap()))
		}
		wr.nest(member, target)
	}
	return wr
}

// chain declares the requests as wr.
func (s *statement) chain(declaration string, requests []fields) {
	if len(requests) == 0 {
		s.refusal.add("a post with no request")
	}
	var lines []string
	for i, wr := range requests {
		if i+1 < len(requests) {
			wr.set("next", fmt.Sprintf("&wr[%d]", i+1))
		}
		lines = append(lines, "{ "+strings.Join(flow(wr, ",", lineWidth), "\n  ")+" },")
	}
	s.locals = append(s.locals,
		fmt.Sprintf("%s wr[%d] = {\n%s\n};", declaration, len(requests), strings.Join(indent(lines), "\n")))
}
