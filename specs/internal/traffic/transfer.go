package traffic

import (
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Request makes a message of any opcode without posting it. A write gets zeroed
// remote memory, and a read gets remote memory that holds the pattern.
func (l *Link) Request(opcode wire.Opcode, length uint32) Message {
	m := l.Message(length)
	switch m.Opcode, m.Immediate = opcode, l.Lab.Rand().Uint32(); opcode {
	case wire.Opcode_SEND, wire.Opcode_SEND_WITH_IMM:
	case wire.Opcode_RDMA_READ:
		if m.Remote = l.Receiver.Buffer(length); length > 0 {
			l.Must(0, &wire.Fill{Span: m.Remote, Seed: m.Seed})
			l.Must(0, &wire.Fill{Span: m.Gather[0]})
		}
	default:
		m.Remote = l.Receiver.Buffer(length)
	}
	return m
}

// Write makes a write of the usual [Payload].
func (l *Link) Write() Message { return l.Request(wire.Opcode_RDMA_WRITE, Payload) }

// Writes makes n of them.
func (l *Link) Writes(n int) []Message {
	messages := make([]Message, n)
	for i := range messages {
		messages[i] = l.Write()
	}
	return messages
}

// Works requires that the link carries a write.
func (l *Link) Works() {
	ginkgo.GinkgoHelper()
	l.Transferred(l.Send(l.Write())...)
}

// TakesReceive reports whether the message needs a receive.
func (m Message) TakesReceive() bool {
	return m.isSend() || m.GetOpcode() == wire.Opcode_RDMA_WRITE_WITH_IMM
}

func (m Message) isSend() bool {
	return m.GetOpcode() == wire.Opcode_SEND || m.GetOpcode() == wire.Opcode_SEND_WITH_IMM
}

// ReceivesFor makes a receive that just fits each of the messages that takes one.
func (l *Link) ReceivesFor(messages []Message) (receives []*wire.RecvRequest) {
	for _, m := range messages {
		if m.isSend() {
			receives = append(receives, l.Receiver.Receive(max(m.Length, 1)))
		} else if m.TakesReceive() {
			receives = append(receives, l.Receiver.Receive(1))
		}
	}
	return receives
}

// Transferred requires that requests which have been sent succeed in order, and
// that each write and read has moved its data.
func (l *Link) Transferred(messages ...Message) {
	ginkgo.GinkgoHelper()
	sent := l.Sender.poll(len(messages), l.patienceFor(messages))
	moved := l.queueComparisons(messages)
	l.Ended(messages, sent(), wire.Status_SUCCESS)
	moved()
}

// Moved requires that writes and reads which have ended have moved their data.
func (l *Link) Moved(messages ...Message) {
	ginkgo.GinkgoHelper()
	l.queueComparisons(messages)()
}

func (l *Link) queueComparisons(messages []Message) func() {
	var differences []func() uint64
	for _, m := range messages {
		switch m.GetOpcode() {
		case wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM:
			differences = append(differences, l.Differences(m.Seed, m.Remote))
		case wire.Opcode_RDMA_READ:
			differences = append(differences, l.Differences(m.Seed, m.Gather...))
		}
	}
	return func() {
		ginkgo.GinkgoHelper()
		for _, differing := range differences {
			l.Lab.Require("wrong bytes after a write or a read", differing()).To(gomega.BeZero())
		}
	}
}

// Exchanged is [Link.Transferred] for requests of any opcodes, whose receives came
// from [Link.ReceivesFor] and have been posted. Each must be filled once, in order.
func (l *Link) Exchanged(messages []Message, receives []*wire.RecvRequest) {
	ginkgo.GinkgoHelper()
	l.Transferred(messages...)
	completions := l.Receiver.Completions(len(receives))
	l.Lab.Require("the receiver's completions", Statuses(completions)).To(gomega.Equal(Successes(len(receives))))
	for _, m := range messages {
		if !m.TakesReceive() {
			continue
		}
		if m.isSend() {
			l.Landed([]Message{m}, receives[:1], completions[:1])
		} else {
			l.Lab.Require("the receives taken, by position", Positions(completions[:1], receives)).
				To(gomega.Equal([]int{0}))
		}
		if m.GetOpcode() != wire.Opcode_SEND {
			l.Lab.Require("the immediate", completions[0].GetImmediate()).To(gomega.Equal(m.GetImmediate()))
		}
		receives, completions = receives[1:], completions[1:]
	}
	l.Lab.Require("completions beyond the messages", Statuses(append(l.Sender.Drain(), l.Receiver.Drain()...))).
		To(gomega.BeEmpty())
}

// PostFor posts [Link.ReceivesFor] the messages to the receiver's own queue.
func (l *Link) PostFor(messages []Message) []*wire.RecvRequest {
	receives := l.ReceivesFor(messages)
	if len(receives) > 0 {
		l.Receiver.PostThese(receives...)
	}
	return receives
}

// Exchanges posts receives, sends the messages, and requires that they are [Link.Exchanged].
func (l *Link) Exchanges(messages ...Message) {
	ginkgo.GinkgoHelper()
	receives := l.PostFor(messages)
	l.Exchanged(l.Send(messages...), receives)
}

// patienceFor adds the usual patience again for each MiB.
func (l *Link) patienceFor(messages []Message) time.Duration {
	var bytes uint64
	for _, m := range messages {
		bytes += uint64(m.Length)
	}
	return l.Lab.Patience() * time.Duration(1+bytes>>20)
}
