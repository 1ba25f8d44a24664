package emudevice

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

var asDCA = values{qpIsDCA: 1}

func sharing(context uint32) values { return values{qpSharesContext: 1, qpSharedContext: context} }

func TestACorrectDriverLeavesNothing(t *testing.T) {
	r := newRig(t)
	received, first, second := r.Page(), r.Page(), r.Page()
	r.must("CREATE_MPT", 2,
		mptLayout.second.set(mptLayout.first.set(r.pagedContext(2, 2, r.table(r.table(second, first))), second), first))
	r.postReceive(5, segment(rigKey, received, 5))
	r.postSend(inline("hello"))
	write := gathering(values{wqeOpcode: writeOpcode, wqeRemoteKey: 2 << 8}, segment(rigKey, received, 5))
	r.Eventually(r.statuses).Should(HaveLen(2))
	r.postSend(wqeRemoteAddress.set(write, emulated.PageBytes-2))
	r.Eventually(r.statuses).Should(Equal([]uint32{0, 0, 0}))
	r.Expect(append(r.Peek(second+emulated.PageBytes-2, 2), r.Peek(first, 3)...)).To(BeEquivalentTo("hello"))

	r.must("DESTROY_MPT", 2, nil)
	r.unload()
	r.isSound()
	r.Expect(r.State().GetObjects()).To(BeEmpty())
}

func TestEachMistakeIsAViolation(t *testing.T) {
	const outside, nextChunk = emulatedtest.Outside, emulated.PageBytes / contextBytes
	for title, mistake := range map[string]func(*rig){
		"CREATE_CQC uses context memory that is not announced": func(r *rig) {
			r.fails("CREATE_CQC", nextChunk, r.cqContext(nextChunk))
		},
		"CREATE_CQC finds a root that does not lead to its chunk": func(r *rig) {
			r.mustAt("WRITE_CQC_BT1", nextChunk, r.Page())
			r.fails("CREATE_CQC", nextChunk, r.cqContext(nextChunk))
		},
		"CREATE_CQC names a number outside its table": func(r *rig) {
			r.fails("CREATE_CQC", 1<<20, r.cqContext(1<<20))
		},
		"CREATE_SRQ takes a number that is in use": func(r *rig) {
			r.fails("CREATE_SRQ", 0, r.srqContext(0))
		},
		"srq chunk is taken back while in use":              func(r *rig) { r.must("DESTROY_SRQC_BT1", 0, nil) },
		"cq chunk is lent twice":                            func(r *rig) { r.announce(kindCQ, "CQC", 0) },
		"DESTROY_SRQC_BT0 withdraws a root that has chunks": func(r *rig) { r.fails("DESTROY_SRQC_BT0", 0, nil) },
		"WRITE_MPT_BT0 replaces a root that has chunks":     func(r *rig) { r.fails("WRITE_MPT_BT0", 0, nil) },
		"DESTROY_MPT finds its context memory overwritten": func(r *rig) {
			r.RAM[r.chunks[kindMR]+contextBytes]++
			r.fails("DESTROY_MPT", 1, nil)
		},
		"a chunk of SRQC is left behind at unload": func(r *rig) { r.unload("DESTROY_SRQC_BT1") },
		"DESTROY_SRQ destroys what is in use":      func(r *rig) { r.fails("DESTROY_SRQ", 0, nil) },
		"QUERY_SRQC names an unknown SRQ":          func(r *rig) { r.fails("QUERY_SRQC", 1, nil) },
		"MODIFY_QPC names an unknown CQ": func(r *rig) {
			r.fails("MODIFY_QPC", 9, r.startContext(9, values{qpSendCQ: 3}))
		},
		"MODIFY_QPC asks for a transition that is not allowed": func(r *rig) {
			r.fails("MODIFY_QPC", rigQP, moveTo(wire.QpState_RTR))
		},
		"QUERY_SCCC names a QP that shares another's context": func(r *rig) {
			r.connect(9, sharing(rigQP))
			r.must("QUERY_QPC", 9, nil)
			r.fails("QUERY_SCCC", 9, nil)
		},

		"CREATE_MPT names other pages than its table has": func(r *rig) {
			page := r.Page()
			r.fails("CREATE_MPT", 2,
				mptLayout.second.set(mptLayout.first.set(r.pagedContext(1, 2, r.table(page, r.Page())), page), page))
		},
		"CREATE_MPT has a bad address": func(r *rig) {
			r.fails("CREATE_MPT", 2, r.pagedContext(1, 2, r.table(r.Page())))
		},
		"CREATE_MPT has too few hops for its pages": func(r *rig) {
			r.fails("CREATE_MPT", 2, r.pagedContext(0, 2, 0))
		},
		"CREATE_MPT has another number's key": func(r *rig) {
			r.fails("CREATE_MPT", 2, r.mptContext(3))
		},
		"CREATE_SRQ has a bad address": func(r *rig) {
			r.receives = outside
			r.fails("CREATE_SRQ", 1, r.srqContext(1))
		},
		"a command ring has a bad index": func(r *rig) {
			r.write(roceRing+ringProduced, commandSlots)
		},
		"an SRQ has an index outside its buffer": func(r *rig) {
			r.postReceive(1<<rigEntries, nil)
			r.postSend(inline(""))
		},
		"a send queue claims more requests than it holds": func(r *rig) { r.ring(sendDoorbell, rigQP, 999) },
		"a send request is malformed": func(r *rig) {
			r.postSend(request(values{wqeSegments: 3}, nil))
		},
		"a send request claims more inline data than it holds": func(r *rig) {
			r.postSend(request(values{wqeIsInline: 1, wqeLength: 33}, nil))
		},
		"a request has a bad address": func(r *rig) {
			r.postSend(gathering(nil, segment(rigKey, outside, 1)))
		},

		"a DCA buffer is moved while sends are outstanding": func(r *rig) {
			r.reconnect(asDCA)
			r.postSend(inline(""))
			r.remap(rigQP)
		},
		"a send request of a DCA QP belongs to another": func(r *rig) {
			r.reconnect(asDCA)
			r.postSend(request(values{wqeQPLow: 1}, nil))
		},
		"a DCA buffer has a page that is owned already": func(r *rig) {
			r.reconnect(asDCA)
			r.postSend(inline(""))
			r.connect(9, asDCA)
			r.ring(sendDoorbell, 9, 0)
		},
		"a send queue goes on in another page than its DCA context names": func(r *rig) {
			r.reconnect(asDCA)
			little.PutUint64(r.RAM[r.sendTable:], r.Page())
			r.postSend(inline(""))
		},
	} {
		t.Run(title, func(t *testing.T) {
			r := newRig(t)
			mistake(r)
			r.Sees(title)
		})
	}
}

func TestIdleDCAQPsMayShareAPageAndPassItOn(t *testing.T) {
	r := newRig(t)
	r.reconnect(asDCA)
	r.connect(9, asDCA)
	r.postSend(request(values{wqeOpcode: writeOpcode}, nil))
	r.Eventually(r.statuses).Should(Equal([]uint32{0}))
	r.must("QUERY_QPC", rigQP, nil)
	r.Expect(qpSendsEnded.get(r.RAM[r.mailbox:])).To(BeEquivalentTo(1))
	r.Expect([]result{r.remap(rigQP), r.remap(9)}).To(HaveEach(succeeded))
	r.ring(sendDoorbell, 9, 0)
	r.Expect(r.State().GetViolations()).To(BeEmpty())
}

func TestACongestionContextMayBeReadByTheNumberOfAQPThatUsesAnother(t *testing.T) {
	r := newRig(t)
	read := func(qp, context uint32) {
		r.must("QUERY_QPC", qp, nil)
		r.must("QUERY_SCCC", context, nil)
	}
	read(rigQP, rigQP)
	r.connect(9, sharing(rigQP))
	read(9, rigQP)
	// The driver has given QP 10 this context, and has yet to tell us.
	read(10, 9)
	// Two listings overlap, and the context's own QP has been reset.
	r.reconnect(sharing(9))
	r.must("MODIFY_QPC", rigQP, moveTo(wire.QpState_RESET))
	read(9, 9)
	r.Expect(r.State().GetViolations()).To(BeEmpty())
}

func TestAFailedQPIsFlushedOnlyAsFarAsTheDriverSays(t *testing.T) {
	const protection, flushed = 4, 5
	r := newRig(t)
	r.postSend(gathering(nil, segment(99<<8, r.Page(), 1)))
	r.Eventually(r.eventKinds).Should(Equal([]uint32{eventKinds[wire.EventType_QP_LAST_WQE_REACHED]}))
	for range 3 {
		r.postSend(inline(""))
	}
	r.Expect(r.statuses()).To(Equal([]uint32{protection}))
	r.must("MODIFY_QPC", rigQP, change(values{qpState: uint32(wire.QpState_ERR), qpSendsPosted: 3}))
	r.Expect(r.statuses()).To(Equal([]uint32{protection, flushed, flushed}))
}

func TestADatagramComesWithItsIPHeader(t *testing.T) {
	r := newRig(t)
	r.reconnect(values{qpService: 3})
	received := r.Page()
	r.postReceive(0, segment(rigKey, received, 48))
	wqe := request(values{wqeIsInline: 1, datagramInlineLength: 8, datagramQP: rigQP, datagramPath.hopLimit: 64,
		datagramPath.udpPort: 0xc000}, nil)
	copy(wqe[datagramPath.destination:], ownGID[:])
	for i, at := range datagramInlineBytes {
		wqe[at] = "datagram"[i]
	}
	r.postSend(wqe)
	r.Eventually(r.statuses).Should(Equal([]uint32{0, 0}))
	r.Expect(r.Peek(received+20, 28)).
		To(BeEquivalentTo("\x45\x00\x00\x3c\x00\x00\x40\x00\x40\x11\xb6\xae\xc0\x00\x02\x01\xc0\x00\x02\x01datagram"))
}

func TestWhatIsUnmodelledFailsAndIsNamed(t *testing.T) {
	r := newRig(t)
	r.Expect(r.command(0x8601, nil)).To(Equal(unsupported))
	r.Expect(r.submit(0xee, 0, 0)).To(BeFalse())
	r.postSend(request(values{wqeOpcode: 0x8}, nil))
	r.Eventually(r.statuses).Should(Equal([]uint32{emulated.Syndromes[wire.Status_LOC_QP_OP_ERR]}))
	r.Expect(r.State()).To(And(HaveField("Violations", BeEmpty()), HaveField("Unmodelled", HaveExactElements(
		HavePrefix("command 0x8601"), HavePrefix("mailbox 0xee"),
		"a send request with the opcode 0x8"))))
}

func TestAQPWhoseResetWasRefusedGoesOnOrIsForgotten(t *testing.T) {
	r := newRig(t)
	r.Refuse(&wire.Refusal{Name: "MODIFY_QPC"})
	r.fails("MODIFY_QPC", rigQP, moveTo(wire.QpState_RESET))
	r.postSend(request(values{wqeOpcode: writeOpcode}, nil))
	r.Eventually(r.statuses).Should(Equal([]uint32{0}))
	r.connect(rigQP, values{})

	r.Refuse(&wire.Refusal{Action: wire.Command_DESTROY})
	r.fails("DESTROY_MPT", 1, nil)
	r.Refuse(&wire.Refusal{Action: wire.Command_RECLAIM})
	r.fails("DESTROY_MPT_BT1", 0, nil)
	r.unload("DESTROY_MPT", "DESTROY_MPT_BT1")
	r.Expect(r.State().GetViolations()).To(BeEmpty())
}

func TestADelayedMailboxHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.Refuse(&wire.Refusal{Name: "QUERY_QPC", DelayNs: int64(time.Hour)})
	for token := range uint32(2) {
		r.command(postMailbox,
			values{mailboxByEvent: 1, mailboxToken: token}.writeTo(r.request(opcodeNamed("QUERY_QPC"), rigQP, 0)))
	}
	r.Expect(r.entries(r.events, field{31, 31}, eventToken)).To(Equal([]uint32{1}))
}

func TestTablesAreBounded(t *testing.T) {
	r := newRig(t)
	_, err := r.Service.Configure(context.Background(), &wire.DeviceSettings{TableEntries: 2 * mostEntries})
	r.Expect(err).To(MatchError(ContainSubstring("up to 65536 entries")))
}
