package traffic

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// An outcome is the first thing that went wrong with some requests, in words that are the same from run to run. So one
// check, and one known entry, is enough for them.
const (
	CarriedOut = "carried out"
	Refused    = "refused"
	Lost       = "never completes"
)

// Carry posts receives and then the messages as one chain. It requires that they are [CarriedOut], and reports whether
// they were.
func (l *Link) Carry(check string, messages ...Message) bool {
	return l.CarryAs(check, func(*wire.PostSend) {}, messages...)
}

// CarryAs lets the spec change the post.
func (l *Link) CarryAs(check string, change func(*wire.PostSend), messages ...Message) bool {
	// Only a later receive shows that an unreliable write has arrived.
	if l.Path.Type == UC && !messages[len(messages)-1].kind().TakesReceive() {
		messages = append(slices.Clip(messages), l.Message(1))
	}
	receives, post := l.PostFor(messages), Chain(messages...)
	change(post)
	if l.Try(l.Sender.Handle, post).Failed() {
		return l.Lab.Require(check, Refused).To(Equal(CarriedOut))
	}
	return l.Carried(check, messages, receives)
}

// CarryAll is [Link.Carry] for any number of messages, in chains of so many. It stops at the first that is not carried
// out.
func (l *Link) CarryAll(check string, chain int, messages ...Message) bool {
	for chunk := range slices.Chunk(messages, chain) {
		if !l.Carry(check, chunk...) {
			return false
		}
	}
	return true
}

// Carried is [Link.Carry] for messages that have been posted, of which the last is signalled.
func (l *Link) Carried(check string, messages []Message, receives []*wire.RecvRequest) bool {
	if wrong := l.wrongAtSender(check, messages); wrong != "" {
		return l.Lab.Require(check, wrong).To(Equal(CarriedOut))
	}
	return l.Received(check, messages, receives)
}

func (l *Link) wrongAtSender(check string, messages []Message) string {
	signalled := lists.Keep(messages, Message.GetSignaled)
	completions := l.Sender.Poll(len(signalled), l.Lab.PatienceFor(check, Lost)*perMiB(messages))()
	for i, c := range completions {
		switch m := signalled[i]; {
		case c.GetStatus() != wire.Status_SUCCESS:
			return c.GetStatus().String()
		case c.GetId() != m.GetId():
			return "completes under another id"
		case c.GetOpcode() != m.kind().Completion, c.GetQpNumber() != l.Sender.Number():
			return "completes with another opcode or QP"
		case m.kind().Fetches() && c.GetLength() != m.Length:
			return "completes with another length"
		}
	}
	if len(completions) < len(signalled) {
		return Lost
	}
	return ""
}

// Received requires that each message is whole where it belongs, and those that take a receive have completed one.
func (l *Link) Received(check string, messages []Message, receives []*wire.RecvRequest) bool {
	return l.Lab.Require(check, l.outcomeAtReceiver(check, messages, receives)).To(Equal(CarriedOut))
}

func (l *Link) outcomeAtReceiver(check string, messages []Message, receives []*wire.RecvRequest) string {
	const unreceived = "completes no receive"
	received := func() []*wire.Completion { return nil }
	if len(receives) > 0 {
		received = l.Receiver.Poll(len(receives), l.Lab.PatienceFor(check, unreceived)*perMiB(messages))
	}
	var differences []func() uint64
	taking := lists.Keep(messages, func(m Message) bool { return m.kind().TakesReceive() })
	for i, m := range taking {
		_, rest := split(receives[i].GetScatter(), l.headroom())
		if m.kind().Sends {
			var payload []*wire.Span
			payload, rest = split(rest, m.Length)
			differences = append(differences, l.queueDifferences(m.Seed, payload)...)
		}
		differences = append(differences, l.queueDifferences(0, rest)...)
	}
	for _, m := range messages {
		if m.kind().Remote() && m.Length > 0 {
			differences = append(differences, l.Differences(m.Seed, m.target()...))
		}
	}
	for i, c := range received() {
		if wrong := l.wrongInReceive(c, taking[i], receives[i]); wrong != "" {
			return wrong
		}
	}
	switch {
	case len(received()) < len(receives):
		return unreceived
	case slices.ContainsFunc(differences, func(differing func() uint64) bool { return differing() > 0 }):
		return "wrong bytes"
	}
	return CarriedOut
}

func (l *Link) queueDifferences(seed uint64, spans []*wire.Span) []func() uint64 {
	if len(spans) == 0 {
		return nil
	}
	return []func() uint64{l.Differences(seed, spans...)}
}

func (l *Link) wrongInReceive(c *wire.Completion, m Message, receive *wire.RecvRequest) string {
	opcode := wire.WcOpcode_WC_RECV
	if m.kind().Writes {
		opcode = wire.WcOpcode_WC_RECV_RDMA_WITH_IMM
	}
	// A check of its own, so that a driver which is known to fail it can be held to the others.
	if m.kind().Immediate && c.GetStatus() == wire.Status_SUCCESS && !l.hasOpcode(c, opcode) {
		opcode = c.GetOpcode()
	}
	switch {
	case c.GetStatus() != wire.Status_SUCCESS:
		return "its receive ends with " + c.GetStatus().String()
	case c.GetId() != receive.GetId():
		return "takes another receive"
	case c.GetOpcode() != opcode, c.GetQpNumber() != l.Receiver.Number():
		return "is received with another opcode or QP"
	case c.GetLength() != l.headroom()+m.Length:
		return "is received with another length"
	case (c.Immediate != nil) != m.kind().Immediate, m.kind().Immediate && c.GetImmediate() != m.GetImmediate():
		return "is received with another immediate"
	case (c.InvalidatedKey != nil) != m.kind().Invalidates:
		return "is received with a wrong flag for invalidation"
	}
	return ""
}

// hasOpcode requires that a receive with an immediate has completed with an opcode.
func (h Host) hasOpcode(c *wire.Completion, opcode wire.WcOpcode) bool {
	return h.Lab.Require("a receive with an immediate has the right opcode", c.GetOpcode() == opcode).To(BeTrue())
}

// Fate posts a signalled request, and says how it ends at the QP: [Refused], [Lost] or its status.
func (q QP) Fate(m Message) string {
	if q.Try(q.Handle, Chain(m)).Failed() {
		return Refused
	}
	return q.Next()
}

// Next waits for a completion, and gives its status or [Lost].
func (q QP) Next() string {
	if completions := q.Completions(1); len(completions) > 0 {
		return completions[0].GetStatus().String()
	}
	return Lost
}

// Denies requires that a write, read or atomic ends with one of the statuses and moves nothing. The link is then
// broken.
func (l *Link) Denies(check string, m Message, statuses ...wire.Status) {
	if l.Lab.Require(check, l.Sender.Fate(m)).To(BeElementOf(lists.Map(statuses, wire.Status.String))) {
		l.Contains(check+": bytes that it has moved", 0, m.target()...)
	}
}

// Flushes requires that the QP's next completions are of these ids, in order, and all flushed.
func (q QP) Flushes(check string, ids ...uint64) bool {
	const tooFew = "not all complete"
	completions, outcome := q.Poll(len(ids), q.Lab.PatienceFor(check, tooFew))(), "flushed in order"
	switch {
	case len(completions) < len(ids):
		outcome = tooFew
	case slices.ContainsFunc(completions,
		func(c *wire.Completion) bool { return c.Status != wire.Status_WR_FLUSH_ERR }):
		outcome = "not all are flushed"
	case !slices.Equal(IDs(completions), ids):
		outcome = "flushed under other ids"
	}
	return q.Lab.Require(check, outcome).To(Equal("flushed in order"))
}

// IDs lists those of requests or completions.
func IDs[T interface{ GetId() uint64 }](of []T) []uint64 { return lists.Map(of, T.GetId) }
