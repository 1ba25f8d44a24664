package traffic

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// Short names for the transports and the opcodes.
const (
	RC = wire.QpType_RC
	UC = wire.QpType_UC
	UD = wire.QpType_UD

	Send     = wire.Opcode_SEND
	SendImm  = wire.Opcode_SEND_WITH_IMM
	Write    = wire.Opcode_RDMA_WRITE
	WriteImm = wire.Opcode_RDMA_WRITE_WITH_IMM
	Read     = wire.Opcode_RDMA_READ
	Add      = wire.Opcode_ATOMIC_FETCH_AND_ADD
	Swap     = wire.Opcode_ATOMIC_CMP_AND_SWP
)

// Roomy is the size of the CQ of each QP of a pair.
const Roomy = 1000

// A Shape changes what a QP is made with.
type Shape func(*wire.CreateQp)

// Entries asks for so many in each gather and scatter list.
func Entries(n uint32) Shape {
	return func(create *wire.CreateQp) { create.Cap.MaxSendSge, create.Cap.MaxRecvSge = n, n }
}

// Depths asks for so many requests in each queue.
func Depths(sends, receives uint32) Shape {
	return func(create *wire.CreateQp) { create.Cap.MaxSendWr, create.Cap.MaxRecvWr = sends, receives }
}

// Inline asks for so many inline bytes.
func Inline(bytes uint32) Shape {
	return func(create *wire.CreateQp) { create.Cap.MaxInlineData = bytes }
}

// OnCQ has both queues complete there.
func OnCQ(cq wire.Handle) Shape {
	return func(create *wire.CreateQp) { create.SendCq, create.RecvCq = cq, cq }
}

// Opcodes asks for these besides the usual ones, where the API has the caller name them.
func Opcodes(lab *harness.Lab, more ...wire.Opcode) Shape {
	return func(create *wire.CreateQp) {
		if lab.Extended() {
			create.SendOps = append(ops.UsualOpcodes(create.GetType(), lab.Device()), more...)
		}
	}
}

// Shaped asks for a QP whose queues are both of the usual depth, with a roomy CQ unless it is given any.
func (h Host) Shaped(transport wire.QpType, shapes ...Shape) *wire.CreateQp {
	create := h.QPRequest(transport, 0, 0)
	create.Cap.MaxRecvWr *= QueueDepth
	for _, shape := range shapes {
		shape(create)
	}
	if create.GetSendCq() == 0 {
		OnCQ(h.Create(&wire.CreateCq{Context: h.Context, Entries: Roomy}))(create)
	}
	return create
}

// NewShaped makes such a QP. It ends the spec if the device rightly refuses it.
func (h Host) NewShaped(transport wire.QpType, shapes ...Shape) QP {
	create := h.Shaped(transport, shapes...)
	size := create.GetCap()
	if max(size.GetMaxSendSge(), size.GetMaxRecvSge()) > h.Device().GetMaxSge() {
		h.Lab.Skip(fmt.Sprintf("the device takes only %d entries", h.Device().GetMaxSge()))
	}
	if transport != UC && size.GetMaxInlineData() == 0 && create.SendOps == nil {
		return h.NewQP(create)
	}
	qp, result := h.TryQP(create)
	switch {
	case !result.Failed():
	case transport == UC && (size.GetMaxInlineData() == 0 || result.ShowsLack(h.Lab.Profile().UcQp)):
		h.Has("UC", result, h.Lab.Profile().UcQp)
	case size.GetMaxInlineData() > 0:
		// No limit is reported for these.
		h.Lab.Skip(fmt.Sprintf("the device refuses a QP with %d inline bytes", size.GetMaxInlineData()))
	default:
		h.Lab.Need("ibv_wr_* for " + create.SendOps[len(create.SendOps)-1].String())
	}
	return qp
}

// Has ends the spec unless a valid call has succeeded, for which a driver may have no support without advertising that.
func (h Host) Has(what string, result *wire.Result, stated *wire.Errno) {
	switch {
	case result.ShowsLack(stated):
		h.Lab.Need(what)
	case stated == nil && result.Cause() == wire.Errno_EINVAL:
		h.Lab.Skip("the profile does not say whether EINVAL means that the driver lacks " + what)
	case !h.Accepted("a call for "+what, result):
		h.Lab.Skip("a known fault refuses " + what)
	}
}

// Pair links two new QPs of one shape.
func (h Host) Pair(transport wire.QpType, shapes ...Shape) *Link {
	return h.PairOn(h.Lab.Path(transport), shapes...)
}

// PairOn is [Host.Pair] with a path of the spec's.
func (h Host) PairOn(path harness.Path, shapes ...Shape) *Link {
	return h.Join(h.Requester().NewShaped(path.Type, shapes...), h.Responder().NewShaped(path.Type, shapes...), path)
}

// Over declares a spec once for each transport.
func Over(transports []wire.QpType, text string, labels Labels, body func(wire.QpType), more ...Labels) {
	GinkgoHelper()
	for _, transport := range transports {
		It(text+", over "+transport.String(), slices.Concat(append(more, labels)...), func() { body(transport) })
	}
}

// The usual lists for [Over].
var (
	All       = []wire.QpType{RC, UC, UD}
	Connected = []wire.QpType{RC, UC}
)

// Movers lists the opcodes with which the link moves data of any length.
func (l *Link) Movers() (opcodes []wire.Opcode) {
	for _, opcode := range []wire.Opcode{Write, WriteImm, Read, SendImm, Send} {
		if ops.OpcodeOf(opcode).CarriedBy(l.Path.Type) {
			opcodes = append(opcodes, opcode)
		}
	}
	return opcodes
}

// Gathering makes a request with an entry of each length. They lie apart, and the last comes first in memory.
func (l *Link) Gathering(opcode wire.Opcode, lengths ...uint32) Message {
	m := l.Request(opcode, 0)
	m.Gather = l.Sender.Apart(lengths...)
	for _, length := range lengths {
		m.Length += length
	}
	source := m.Gather
	if m.kind().Remote() {
		m.Remote = l.Receiver.Buffer(m.Length)
	}
	if m.kind().Fetches() {
		source = []*wire.Span{m.Remote}
	}
	if len(source) > 0 {
		l.Must(0, &wire.Fill{Span: source[0], More: source[1:], Seed: m.Seed})
	}
	return m
}

// Apart returns a zeroed buffer of each length, none of which follows the one before it in memory.
func (h Host) Apart(lengths ...uint32) []*wire.Span {
	spans := make([]*wire.Span, len(lengths))
	for i := len(lengths) - 1; i >= 0; i-- {
		spans[i] = h.Buffer(lengths[i] + 1)
		spans[i].Offset, spans[i].Length = spans[i].GetOffset()+1, lengths[i]
	}
	return spans
}

// Uneven returns so many lengths, of which no two neighbours are alike.
func Uneven(count uint32) (lengths []uint32) {
	for i := range count {
		lengths = append(lengths, 1+(5*i+count)%13)
	}
	return lengths
}

// Inlined has the message's data copied during the post.
func (m Message) Inlined() Message {
	m.Inline = true
	return m
}

// Unsignalled asks for no completion.
func (m Message) Unsignalled() Message {
	m.Signaled = false
	return m
}

// A Size is one of those of a QP.
type Size struct {
	Name string
	Of   func(*wire.QpCap) *uint32
}

// Sizes lists them in the order of struct ibv_qp_cap.
var Sizes = []Size{
	{"max_send_wr", func(c *wire.QpCap) *uint32 { return &c.MaxSendWr }},
	{"max_recv_wr", func(c *wire.QpCap) *uint32 { return &c.MaxRecvWr }},
	{"max_send_sge", func(c *wire.QpCap) *uint32 { return &c.MaxSendSge }},
	{"max_recv_sge", func(c *wire.QpCap) *uint32 { return &c.MaxRecvSge }},
	{"max_inline_data", func(c *wire.QpCap) *uint32 { return &c.MaxInlineData }},
}
