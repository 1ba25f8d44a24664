package traffic

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A Message is a signalled request whose buffer holds the pattern of a seed.
type Message struct {
	*wire.SendRequest
	Seed   uint64
	Length uint32
	// Target, if set, is where the bytes of a write or a read can be seen, in place of the spans that the request
	// names.
	Target *wire.Span
}

// Message makes a send without posting it. A spec may turn it into another opcode.
func (l *Link) Message(length uint32) Message {
	random := l.Lab.Rand()
	request := &wire.SendRequest{Id: random.Uint64(), Opcode: wire.Opcode_SEND, Signaled: true}
	m := Message{SendRequest: request, Seed: random.Uint64() | 1, Length: length}
	if length > 0 {
		m.Gather = []*wire.Span{l.Sender.Buffer(length)}
		l.Must(0, &wire.Fill{Span: m.Gather[0], Seed: m.Seed})
	}
	switch l.Path.Type {
	case UD:
		m.Datagram = &wire.Datagram{Ah: l.AH, Qp: wire.QP(l.Receiver.Handle), Qkey: harness.QKey}
	case wire.QpType_XRC_SEND:
		m.Srq = l.Receiver.Inbox.Handle
	}
	return m
}

// Messages makes n sends of the usual [Payload].
func (l *Link) Messages(n int) []Message {
	return Times(n, func() Message { return l.Message(Payload) })
}

// Chain is the verb that posts the messages.
func Chain(messages ...Message) *wire.PostSend {
	return &wire.PostSend{Requests: lists.Map(messages, func(m Message) *wire.SendRequest { return m.SendRequest }),
		// One spec does without the flag.
		FlagsInline: slices.ContainsFunc(messages, Message.GetInline)}
}

// Send posts the messages as one chain, and returns them.
func (l *Link) Send(messages ...Message) []Message {
	l.Must(l.Sender.Handle, Chain(messages...))
	return messages
}

// SendN posts n new [Link.Messages], and returns them.
func (l *Link) SendN(n int) []Message { return l.Send(l.Messages(n)...) }

// Split spreads the message's buffer over so many gather entries.
func (m Message) Split(entries uint32) Message {
	rest := m.Gather
	m.Gather = nil
	for range entries - 1 {
		var head []*wire.Span
		head, rest = split(rest, m.Length/entries)
		m.Gather = append(m.Gather, head...)
	}
	m.Gather = append(m.Gather, rest...)
	return m
}

// Completes posts a request and requires that it succeeds at the sender.
func (l *Link) Completes(message Message) {
	l.Send(message)
	l.Succeeded("the sender's completions", 1, l.Sender.Completions(1))
}

// Delivers sends a message for each receive, and requires that it [Link.Arrives].
func (l *Link) Delivers(receives ...*wire.RecvRequest) {
	for chunk := range slices.Chunk(receives, QueueDepth) {
		l.Arrives(l.SendN(len(chunk)), chunk)
	}
}

// DeliversN posts n new receives for the receiver, and [Link.Delivers] them.
func (l *Link) DeliversN(n uint32) { l.Delivers(l.Receiver.Inbox.Post(n)...) }

// Carries sends one message and requires that it [Link.Arrives] in the receive.
func (l *Link) Carries(message Message, receive *wire.RecvRequest) *wire.Completion {
	return l.Arrives(l.Send(message), []*wire.RecvRequest{receive})[0]
}

// Arrives requires that messages which have been sent succeed at both ends, that
// they take these receives in this order, and that each receive holds its message
// and nothing more. It returns the receiver's completions.
func (l *Link) Arrives(messages []Message, receives []*wire.RecvRequest) []*wire.Completion {
	sent, received := l.Sender.Poll(len(messages), l.Lab.Patience()), l.Receiver.Poll(len(messages), l.Lab.Patience())
	verify := l.queueVerification(messages, receives)
	l.Ended(messages, sent(), wire.Status_SUCCESS)
	l.Succeeded("the receiver's completions", len(messages), received())
	verify(received())
	return received()
}

// EndsWith requires that the sender's next completions are those of the messages, as in [Link.Ended].
func (l *Link) EndsWith(status wire.Status, messages ...Message) {
	l.Ended(messages, l.Sender.Completions(len(messages)), status)
}

// Ended requires that the completions are those of the messages, in order, each with this status.
func (l *Link) Ended(messages []Message, completions []*wire.Completion, status wire.Status) {
	l.Lab.Require("the sender's completions", Statuses(completions)).
		To(Equal(slices.Repeat([]wire.Status{status}, len(messages))))
	inOrder := slices.EqualFunc(messages, completions, func(m Message, c *wire.Completion) bool {
		return m.GetId() == c.GetId()
	})
	l.Lab.Require("each request completes once, in order", inOrder).To(BeTrue())
}

// Feeds posts receives to the receiver's own queue for messages that have been sent,
// a few at a time, and requires that each [Link.Arrives].
func (l *Link) Feeds(messages []Message) {
	for chunk := range slices.Chunk(messages, QueueDepth) {
		l.Arrives(chunk, l.Receiver.Post(uint32(len(chunk))))
	}
}

// Landed requires that successful completions, already polled, show each message
// whole in its receive.
func (l *Link) Landed(messages []Message, receives []*wire.RecvRequest, completions []*wire.Completion) {
	l.queueVerification(messages, receives)(completions)
}

// headroom is what a message leaves at the start of its receive.
func (l *Link) headroom() uint32 {
	if l.Path.Type == wire.QpType_UD {
		return GRH
	}
	return 0
}

func (l *Link) queueVerification(messages []Message, receives []*wire.RecvRequest) func([]*wire.Completion) {
	offset := l.headroom()
	payloads, remainders := make([]func() uint64, len(messages)), make([]func() uint64, len(messages))
	for i, message := range messages {
		_, afterGRH := split(receives[i].GetScatter(), offset)
		payload, remainder := split(afterGRH, message.Length)
		payloads[i], remainders[i] = l.Differences(message.Seed, payload...), l.Differences(0, remainder...)
	}
	return func(completions []*wire.Completion) {
		taken, inOrder := Positions(completions, receives), make([]int, len(messages))
		for i := range inOrder {
			inOrder[i] = i
		}
		l.Lab.Require(receivesTaken, taken).To(Equal(inOrder))
		for i, completion := range completions {
			l.Lab.Require("the completion's opcode", completion.GetOpcode()).To(Equal(wire.WcOpcode_WC_RECV))
			l.Lab.Require("the completion's QP number", completion.GetQpNumber()).To(Equal(l.Receiver.Number()))
			l.Lab.Require("the completion's length", completion.GetLength()).To(Equal(offset + messages[i].Length))
			l.Lab.Require("wrong bytes in the payload", payloads[i]()).To(BeZero())
			l.Lab.Require("bytes written past the payload", remainders[i]()).To(BeZero())
		}
	}
}

const receivesTaken = "the receives taken, by position"

// Took requires that there is one completion, and that it is for the first of the receives.
func (h Host) Took(completions []*wire.Completion, receives ...*wire.RecvRequest) {
	h.Lab.Require(receivesTaken, Positions(completions, receives)).To(Equal([]int{0}))
}

// Positions says which of the receives each completion is for, or -1 for none.
func Positions(completions []*wire.Completion, receives []*wire.RecvRequest) []int {
	return lists.Map(completions, func(c *wire.Completion) int {
		return slices.IndexFunc(receives, func(r *wire.RecvRequest) bool { return r.GetId() == c.GetId() })
	})
}

// Succeeded requires that there are n completions, and all of them successes.
func (h Host) Succeeded(check string, n int, completions []*wire.Completion) {
	h.Lab.Require(check, Statuses(completions)).To(Equal(slices.Repeat([]wire.Status{wire.Status_SUCCESS}, n)))
}

// split cuts a scatter list after length bytes.
func split(spans []*wire.Span, length uint32) (head, tail []*wire.Span) {
	for _, span := range spans {
		cut := min(length, span.GetLength())
		length -= cut
		if cut > 0 {
			head = append(head, &wire.Span{Mr: span.GetMr(), Offset: span.GetOffset(), Length: cut})
		}
		if left := span.GetLength() - cut; left > 0 {
			tail = append(tail, &wire.Span{Mr: span.GetMr(), Offset: span.GetOffset() + uint64(cut), Length: left})
		}
	}
	return head, tail
}
