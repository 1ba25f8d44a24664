package emitc

import (
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var opcodes = prefixed("IBV_WR_", wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM, wire.Opcode_SEND,
	wire.Opcode_SEND_WITH_IMM,
	wire.Opcode_RDMA_READ, wire.Opcode_ATOMIC_CMP_AND_SWP, wire.Opcode_ATOMIC_FETCH_AND_ADD)

func (s *statement) postRecv(post *wire.PostRecv) string {
	verb, k := "ibv_post_recv", kindQP
	if s.objects.kindOf(s.op.GetHandle()) == kindSRQ {
		verb, k = "ibv_post_srq_recv", kindSRQ
	}
	queue := s.own(k)
	var chain []fields
	for _, request := range post.GetRequests() {
		chain = append(chain, s.request(request.GetId(), request.GetScatter()))
	}
	s.chain("struct ibv_recv_wr", chain)
	return try("%s(%s, wr, &bad)", verb, queue)
}

func (s *statement) postSend(post *wire.PostSend) string {
	qp := s.own(kindQP)
	var chain []fields
	for _, request := range post.GetRequests() {
		chain = append(chain, s.sendRequest(request))
	}
	s.chain("struct ibv_send_wr", chain)
	return try("ibv_post_send(%s, wr, &bad)", qp)
}

func (s *statement) request(id uint64, spans []*wire.Span) (wr fields) {
	wr.set("wr_id", literal(id))
	if len(spans) > 0 {
		wr.set("sg_list", s.entries(spans))
		wr.number("num_sge", uint64(len(spans)))
	}
	return wr
}

func (s *statement) sendRequest(request *wire.SendRequest) fields {
	wr, opcode := s.request(request.GetId(), request.GetGather()), request.GetOpcode()
	wr.set("opcode", constant(opcodes, opcode))
	if request.GetSignaled() {
		wr.set("send_flags", "IBV_SEND_SIGNALED")
	}
	if request.GetImmediate() != 0 {
		wr.set("imm_data", "htobe32("+literal(uint64(request.GetImmediate()))+")")
	}

	// These share a union, in which the binding writes a datagram's last.
	var target fields
	if to := request.GetDatagram(); to != nil {
		target.set("ah", s.need(kindAH, to.GetAh()))
		target.set("remote_qpn", s.qpNumber(to.GetQp()))
		target.number("remote_qkey", uint64(to.GetQkey()))
		wr.nest("wr.ud", target)
	} else if remote := request.GetRemote(); remote != nil {
		target.set("remote_addr", s.spanAddress(remote))
		target.set("rkey", s.key(remote, "rkey"))
		member := "wr.rdma"
		if opcode == wire.Opcode_ATOMIC_CMP_AND_SWP || opcode == wire.Opcode_ATOMIC_FETCH_AND_ADD {
			member = "wr.atomic"
			target.number("compare_add", request.GetCompareOrAdd())
			target.number("swap", request.GetSwap())
		}
		wr.nest(member, target)
	}
	return wr
}

// chain declares wr and bad.
func (s *statement) chain(cType string, requests []fields) {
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
}
