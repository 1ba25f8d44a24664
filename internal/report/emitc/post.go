package emitc

import (
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var postCases = []opCase{
	claim("requests RecvRequest.id scatter"+spanFields, (*statement).postRecv),
	claim(`requests SendRequest.id opcode gather signaled immediate remote compare_or_add swap datagram
		Datagram.ah qp qkey QpRef.handle`+spanFields, (*statement).postSend),
}

func (s *statement) postRecv(post *wire.PostRecv) []string {
	verb := "ibv_post_recv"
	if s.ownKind() == wire.Object_SRQ {
		verb = "ibv_post_srq_recv"
	}
	return s.post(verb, "struct ibv_recv_wr",
		lists.Map(post.GetRequests(), func(r *wire.RecvRequest) fields { return s.request(r.GetId(), r.GetScatter()) }))
}

func (s *statement) postSend(post *wire.PostSend) []string {
	return s.post("ibv_post_send", "struct ibv_send_wr", lists.Map(post.GetRequests(), s.sendRequest))
}

func (s *statement) request(id uint64, spans []*wire.Span) (wr fields) {
	wr.set("wr_id", literal(id))
	if len(spans) > 0 {
		wr.set("sg_list", s.entries(spans))
		wr.number("num_sge", uint32(len(spans)))
	}
	return wr
}

func (s *statement) sendRequest(request *wire.SendRequest) fields {
	wr, opcode := s.request(request.GetId(), request.GetGather()), request.GetOpcode()
	wr.set("opcode", constant("IBV_WR_", opcode))
	if request.GetSignaled() {
		wr.set("send_flags", "IBV_SEND_SIGNALED")
	}
	if request.GetImmediate() != 0 {
		wr.set("imm_data", "htobe32("+literal(request.GetImmediate())+")")
	}

	// These share a union, in which the binding writes a datagram's last.
	var target fields
	if to := request.GetDatagram(); to != nil {
		target.set("ah", s.need(wire.Object_AH, to.GetAh()))
		target.set("remote_qpn", s.qpNumber(to.GetQp()))
		target.number("remote_qkey", to.GetQkey())
		wr.nest("wr.ud", target)
	} else if remote := request.GetRemote(); remote != nil {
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

func (s *statement) post(verb, cType string, requests []fields) []string {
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
		fmt.Sprintf("%s *bad, wr[%d] = {\n%s\n};", cType, len(requests), strings.Join(indent(lines), "\n")))
	return s.try("%s(%s, wr, &bad)", verb, s.own())
}
