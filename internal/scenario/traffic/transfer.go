package traffic

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// Request makes a message of any opcode without posting it. A write gets zeroed
// remote memory, and a read gets remote memory that holds the pattern.
func (l *Link) Request(opcode wire.Opcode, length uint32) Message {
	m := l.Message(length)
	m.Opcode, m.Immediate = opcode, l.Lab.Rand().Uint32()
	if m.kind().Remote() {
		m.Remote = l.Receiver.Buffer(length)
	}
	if m.kind().Atomic {
		// The word stays as it is, and so comes back whatever the device's byte order.
		m.CompareOrAdd, m.Swap = 0, 1
	}
	if m.kind().Fetches() && length > 0 {
		l.Must(0, &wire.Fill{Span: m.Remote, Seed: m.Seed})
		l.Must(0, &wire.Fill{Span: m.Gather[0]})
	}
	return m
}

// Requests makes one of each opcode.
func (l *Link) Requests(length uint32, opcodes ...wire.Opcode) []Message {
	return lists.Map(opcodes, func(opcode wire.Opcode) Message { return l.Request(opcode, length) })
}

// Write makes a write of the usual [Payload].
func (l *Link) Write() Message { return l.Request(wire.Opcode_RDMA_WRITE, Payload) }

// Writes makes n of them.
func (l *Link) Writes(n int) []Message { return Times(n, l.Write) }

// Works requires that the link carries a write.
func (l *Link) Works() { l.Transfers(l.Write()) }

// Transfers sends the messages, and requires that they are [Link.Transferred].
func (l *Link) Transfers(messages ...Message) { l.Transferred(l.Send(messages...)...) }

func (m Message) kind() ops.Opcode { return ops.OpcodeOf(m.GetOpcode()) }

// target is where a request that names remote memory puts its bytes.
func (m Message) target() []*wire.Span {
	switch {
	case m.Target != nil:
		return []*wire.Span{m.Target}
	case m.kind().Writes:
		return []*wire.Span{m.Remote}
	}
	return m.Gather
}

// ReceivesFor makes a receive that just fits each of the messages that takes one.
func (l *Link) ReceivesFor(messages []Message) (receives []*wire.RecvRequest) {
	for _, m := range messages {
		if m.kind().Sends {
			receives = append(receives, l.Receiver.Receive(max(l.headroom()+m.Length, 1)))
		} else if m.kind().TakesReceive() {
			receives = append(receives, l.Receiver.Receive(1))
		}
	}
	return receives
}

// Transferred requires that requests which have been sent succeed in order, and
// that each write and read has moved its data.
func (l *Link) Transferred(messages ...Message) {
	sent := l.Sender.Poll(len(messages), l.Lab.Patience()*perMiB(messages))
	moved := l.queueComparisons(messages)
	l.Ended(messages, sent(), wire.Status_SUCCESS)
	moved()
}

// Moved requires that writes and reads which have ended have moved their data.
func (l *Link) Moved(messages ...Message) { l.queueComparisons(messages)() }

func (l *Link) queueComparisons(messages []Message) func() {
	var differences []func() uint64
	for _, m := range messages {
		if m.kind().Writes || m.kind().Reads {
			differences = append(differences, l.Differences(m.Seed, m.target()...))
		}
	}
	return func() {
		for _, differing := range differences {
			l.Lab.Require("wrong bytes after a write or a read", differing()).To(BeZero())
		}
	}
}

// Exchanged is [Link.Transferred] for requests of any opcodes, whose receives came
// from [Link.ReceivesFor] and have been posted. Each must be filled once, in order.
func (l *Link) Exchanged(messages []Message, receives []*wire.RecvRequest) {
	l.Transferred(messages...)
	completions := l.Receiver.Completions(len(receives))
	l.Succeeded("the receiver's completions", len(receives), completions)
	for _, m := range messages {
		if !m.kind().TakesReceive() {
			continue
		}
		if m.kind().Sends {
			l.Landed([]Message{m}, receives[:1], completions[:1])
		} else {
			l.Took(completions[:1], receives...)
		}
		if m.kind().Immediate {
			l.Lab.Require("the immediate", completions[0].GetImmediate()).To(Equal(m.GetImmediate()))
		}
		receives, completions = receives[1:], completions[1:]
	}
	l.CompletesNothing("completions beyond the messages")
}

// PostFor posts [Link.ReceivesFor] the messages.
func (l *Link) PostFor(messages []Message) []*wire.RecvRequest {
	return l.Receiver.Inbox.PostThese(l.ReceivesFor(messages)...)
}

// Resumes posts receives for messages that have been sent, and requires that they are [Link.Exchanged].
func (l *Link) Resumes(messages ...Message) { l.Exchanged(messages, l.PostFor(messages)) }

// Exchanges posts receives, sends the messages, and requires that they are [Link.Exchanged].
func (l *Link) Exchanges(messages ...Message) {
	receives := l.PostFor(messages)
	l.Exchanged(l.Send(messages...), receives)
}

// perMiB is the factor that adds the usual patience again for each MiB.
func perMiB(messages []Message) time.Duration {
	var bytes uint64
	for _, m := range messages {
		bytes += uint64(m.Length)
	}
	return time.Duration(1 + bytes>>20)
}
