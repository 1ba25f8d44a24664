package emudevice

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// withPath gives the rig's QP a path again, with these changes.
func (r *rig) withPath(fields values) {
	r.must(modifyName, rigQP, fields.writeTo(change(values{qpState: uint32(wire.QpState_RTS), qpPath.source: 0,
		qpPath.udpPort: 0xc000, qpPath.class: 0, qpPath.vlan: 0, qpPath.mac.lower: 0, qpLevel: 0})))
}

func TestAFieldThatDisagreesIsAViolation(t *testing.T) {
	starting := func(f field, value uint32) func(*rig) { return func(r *rig) { r.reconnect(values{f: value}) } }
	routing := func(f field, value uint32) func(*rig) { return func(r *rig) { r.withPath(values{f: value}) } }
	sending := func(fields values, body []byte) func(*rig) {
		fields[wqeOpcode] = max(fields[wqeOpcode], writeOpcode)
		return func(r *rig) { r.postSend(request(fields, body)) }
	}
	for title, mistake := range map[string]func(*rig){
		"MODIFY_QPC has a wrong copy of the send PSN":        starting(qpRetriedPSN.upper, 1),
		"MODIFY_QPC has a wrong copy of the retry count":     starting(qpRetriesLeft, 1),
		"MODIFY_QPC has a wrong copy of the RNR retry count": starting(qpRNRRetriesLeft, 1),
		"MODIFY_QPC has a wrong right to wide atomics":       starting(qpWideAtomics, 1),
		"MODIFY_QPC has a wrong flag for credits":            starting(qpGivesNoCredits, 0),
		"MODIFY_QPC asks for ACKs within a turn":             starting(qpLogTurnPackets, 1),
		"MODIFY_QPC names other pages than its table has":    starting(qpAckedPage.lower, 1),
		"MODIFY_QPC has a bad address":                       starting(qpReadsOutTable.upper, 1),
		"MODIFY_QPC has a UDP port that is not for RoCE":     routing(qpPath.udpPort, 1),
		"MODIFY_QPC has a DSCP that is too large":            routing(qpPath.class, 64),
		"MODIFY_QPC has a wrong VLAN":                        routing(qpPath.vlan, 1),
		"MODIFY_QPC has the port's own GID with another MAC": routing(qpPath.mac.lower, 1),
		"MODIFY_QPC has a wrong PSN of the last answer": func(r *rig) {
			r.must(modifyName, rigQP, change(values{qpState: uint32(wire.QpState_RTS), qpAttr.RecvPSN: 5}))
		},
		"CREATE_CQC has a wrong number": func(r *rig) { r.must("CREATE_CQC", 1, r.cqContext(2)) },
		"CREATE_MPT has a wrong state": func(r *rig) {
			r.must("CREATE_MPT", 2, values{contextState: free}.writeTo(r.mptContext(2)))
		},

		"a send request has the owner bit of another lap":  sending(values{wqeOwner: 0}, nil),
		"a send request has a wrong total length":          sending(values{wqeLength: 1}, nil),
		"a send request for an atomic has several entries": sending(values{wqeOpcode: 7, wqeSegments: 2}, nil),
		"a doorbell has a wrong service level": func(r *rig) {
			r.withPath(values{qpLevel: 1})
			r.ring(sendDoorbell, rigQP, 0)
		},
		"a direct WQE runs on past its end":         func(r *rig) { r.Ring(ownWindow+wqeBytes, 0) },
		"a direct WQE is not the next of its queue": func(r *rig) { r.hand(direct(inline(""), 0)) },
		"a direct WQE has a wrong service level": func(r *rig) {
			r.withPath(values{qpLevel: 1})
			copy(r.RAM[r.sends:], direct(inline(""), 1))
			r.hand(direct(inline(""), 1))
		},
	} {
		t.Run(title, func(t *testing.T) {
			r := newRig(t)
			r.withPath(nil)
			r.isSound()
			mistake(r)
			r.Sees(title)
		})
	}
}

func TestTheOwnerBitFlipsWithEachLapAndAWrongOneStopsNothing(t *testing.T) {
	r := newRig(t)
	r.reconnect(values{qpLogSends: 0})
	for i, owner := range []uint32{1, 0, 1, 1} {
		r.isSound()
		copy(r.RAM[r.sends:], request(values{wqeOpcode: writeOpcode, wqeOwner: owner}, nil))
		r.ring(sendDoorbell, rigQP, uint32(i+1))
		r.Eventually(r.statuses).Should(Equal(make([]uint32, i+1)))
	}
	r.Sees("a send request has the owner bit of another lap")
}

func TestABitThatNothingUsesIsOurGap(t *testing.T) {
	r := newRig(t)
	r.reconnect(values{{95, 95}: 1})
	r.must("CREATE_CQC", 1, values{{63, 63}: 1}.writeTo(r.cqContext(1)))
	r.Expect(r.State()).To(And(HaveField("Violations", BeEmpty()),
		HaveField("Unchecked", ConsistOf("a QP's context, at byte 8", "the context of CREATE_CQC, at byte 4"))))
}

func TestAQPShowsItsAttributesInTheUnitsOfTheVerbs(t *testing.T) {
	for timeout, variants := range map[uint32][]string{24: nil, 14: {"hip08"}} {
		r := newRig(t, variants...)
		r.reconnect(values{qpAttr.Timeout: 24, qpPath.class: 42, qpLogReadsIn: 2})
		r.Expect(r.object(kindQP, rigQP).GetAttributes()).To(And(HaveField("Timeout", timeout),
			HaveField("Address.Route.TrafficClass", uint32(168)), HaveField("MaxDestRdAtomic", uint32(4))))
	}
}

func TestAHIP08TakesAQPThatWasNeverStarted(t *testing.T) {
	for isTaken, variants := range map[bool][]string{false: nil, true: {"hip08"}} {
		r := newRig(t, variants...)
		r.Expect(r.try(modifyName, 9, moveTo(wire.QpState_INIT))).To(Equal(isTaken))
	}
}

func TestAShortMessageComesInItsCQEOrInItsReceive(t *testing.T) {
	const short, longer = "in the CQE", "a message that only the receive has room for"
	r := newRig(t)
	extras, receives, untouched := r.Page(), r.Page(), r.Page()
	r.sendTable = r.table(r.sends, extras, receives)
	r.reconnect(values{qpHasSRQ: 0, qpGivesNoCredits: 0, qpInlinesInCQE: 1, qpInlinesInRQ: 1, qpLogSegments: 2,
		qpLogReceives: 1, qpReceives.hops: 1, qpReceives.first.lower: uint32(receives >> 12), qpExtras.hops: 1,
		qpLogExtras: 8, qpExtras.first.lower: uint32(extras >> 12)})
	copy(r.RAM[receives:], slices.Repeat(segment(rigKey, untouched, 16), 8))
	copy(r.RAM[extras:], longer)
	r.ring(receiveDoorbell, rigQP, 2)
	r.posted = 2
	r.ends(wire.Status_SUCCESS, inline(short),
		request(values{wqeIsInline: 1, wqeIsInlineInExtras: 1, wqeLength: uint32(len(longer)), wqeSegments: 3}, nil))
	r.Expect(r.entries(r.cqes, cqeIsReceive, cqeIsInCQE)).To(Equal([]uint32{1, 0}))
	r.Expect(r.entries(r.cqes, cqeIsReceive, cqeIsInRQ)).To(Equal([]uint32{0, 1}))
	r.Expect(r.Peek(r.cqes+cqeBody, len(short))).To(BeEquivalentTo(short))
	r.Expect(r.Peek(receives+4*segmentBytes, len(longer))).To(BeEquivalentTo(longer))
	r.Expect(r.Peek(untouched, 16)).To(HaveEach(BeZero()))
	r.isSound()
}

func TestAnSRQWithARecordRingsNoDoorbell(t *testing.T) {
	r := newRig(t)
	record := r.Page()
	r.must("CREATE_SRQ", 1, srqRecord.set(values{srqHasRecord: 1}.writeTo(r.srqContext(1)), record))
	r.reconnect(values{qpSRQ: 1})
	r.RAM[record], r.posted = 1, 1
	r.ends(wire.Status_SUCCESS, inline(""))
	r.isSound()
}

func TestModerationHoldsAnEventForItsCountOrItsPeriod(t *testing.T) {
	r := newRig(t)
	mask := values{cqCount: 0, cqPeriod: 0}.writeTo(slices.Repeat([]byte{0xff}, contextBytes))
	r.must("MODIFY_CQC", 0, append(newContext(values{cqCount: 2, cqPeriod: 65000}), mask...))
	r.Expect(r.object(kindCQ, 0).GetModeration()).
		To(And(HaveField("Count", uint32(2)), HaveField("Microseconds", uint32(65000))))
	r.ring(armDoorbell, 0, 0)
	r.ends(wire.Status_SUCCESS, writing(0, 0, ""), writing(0, 0, ""))
	r.Expect(r.notifications()).To(HaveLen(1))
	r.ring(armDoorbell, 0, 2)
	posted := time.Now()
	r.postSend(writing(0, 0, ""))
	r.Eventually(r.notifications).Should(HaveLen(2))
	r.Expect(time.Since(posted)).To(BeNumerically(">", 30*time.Millisecond))
}

func TestAQPThatLoopsBackNeedsNoCarrier(t *testing.T) {
	r := newRig(t)
	r.reconnect(values{qpLoopsBack: 1})
	_, err := r.Service.Disrupt(t.Context(), &wire.Disruption{Kind: wire.Disruption_CARRIER_LOSS})
	r.Expect(err).NotTo(HaveOccurred())
	r.ends(wire.Status_SUCCESS, request(values{wqeOpcode: writeOpcode}, nil))
}

func TestAPathMayHaveAnotherMACOnceThatHasChanged(t *testing.T) {
	r := newRig(t)
	r.Expect(r.Service.Disrupt(t.Context(), &wire.Disruption{Kind: wire.Disruption_MAC_CHANGE})).Error().
		NotTo(HaveOccurred())
	r.withPath(values{qpPath.mac.lower: 1})
	r.isSound()
}
