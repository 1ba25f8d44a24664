package emudevice

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The fields in which silicon keeps its own progress, and which start from what other fields say.
var (
	qpSendPSNCopies = []field{{1567, 1544}, {1791, 1768}, {1943, 1920}}
	qpRetriedPSN    = wideField{field{1759, 1744}, field{1767, 1760}, 0}
	qpAnsweredPSN   = field{1207, 1184}

	qpRetriesLeft, qpRNRRetriesLeft = field{1695, 1693}, field{1949, 1947}
	qpAckedPage, qpSecondReceives   = pageAddress(56), pageAddress(24)
)

var (
	qpWideAtomics, qpGivesNoCredits, qpTakesCredits = field{605, 605}, field{832, 832}, field{1660, 1660}
	// The outstanding reads of each side are kept in memory that the driver lends.
	qpReadsOutTable = wideField{word(50), field{1657, 1632}, 6}
	qpReadsInLow    = field{1055, 1040}
	qpReadsInTable  = wideField{word(33), field{1099, 1088}, 20}
	// A turn is what a QP sends at a time. Each number of entries that the last field can hold is valid.
	qpLogTurnPackets, qpLogAckPackets, qpLogTurnEntries = field{447, 444}, field{1349, 1344}, field{1335, 1334}
)

var qpChecked = covering(qpContextBytes, qpService, qpIsXRCTarget, qpPD, qpLogSends, qpLogExtras, qpLogReceives,
	qpLogSegments, qpSendCQ, qpRecvCQ, qpHasSRQ, qpSRQ, qpHasRecord, qpRecord, qpQKey, qpRegistersFast,
	qpSends, qpExtras, qpReceives, qpState, qpPeer, qpSignalsSome, qpSendsPosted, qpReceivesPosted,
	qpAttr.Readable, qpAttr.Writable, qpAttr.Atomics, qpAttr.MTU, qpAttr.LogReadsOut, qpAttr.SendPSN, qpAttr.RecvPSN,
	qpAttr.Timeout, qpAttr.RNRTimer, qpAttr.Retries, qpAttr.RNRRetries, qpLogReadsIn, qpPath, qpLoopsBack,
	qpInlinesInCQE, qpInlinesInRQ, qpIsDCA, qpSharesContext, qpSharedContext, qpCongestionTemplate,
	qpSendPSNCopies[0], qpSendPSNCopies[1], qpSendPSNCopies[2],
	qpRetriedPSN, qpAnsweredPSN, qpRetriesLeft, qpRNRRetriesLeft, qpAckedPage, qpSecondReceives, qpWideAtomics,
	qpGivesNoCredits, qpTakesCredits, qpReadsOutTable, qpReadsInLow, qpReadsInTable, qpLogTurnPackets, qpLogAckPackets,
	qpLogTurnEntries)

const modifyName = "MODIFY_QPC"

// gives reports whether a change has a new value for a field.
func gives(change []byte, f field) bool { return !f.is(change[qpContextBytes:]) }

// checkChange compares the fields that the device has no use for with those that it has. It fails nothing.
func (q *qp) checkChange(change []byte, from, to wire.QpState) {
	q.Account("a QP's context", q.context, qpChecked)
	of := func(f field) uint32 { return f.get(q.context) }
	agree := func(name string, f field, implied uint32) { q.agree(modifyName, name, of(f), implied) }
	for _, each := range qpSendPSNCopies {
		agree("copy of the send PSN", each, of(qpAttr.SendPSN))
	}
	q.agree(modifyName, "copy of the send PSN", uint32(qpRetriedPSN.get(q.context)), of(qpAttr.SendPSN))
	if gives(change, qpAttr.RecvPSN) && !starts(change) {
		agree("PSN of the last answer", qpAnsweredPSN, (of(qpAttr.RecvPSN)-1)&emulated.CounterMask)
	}
	agree("copy of the retry count", qpRetriesLeft, of(qpAttr.Retries))
	agree("copy of the RNR retry count", qpRNRRetriesLeft, of(qpAttr.RNRRetries))
	agree("right to wide atomics", qpWideAtomics, of(qpAttr.Atomics))
	isXRC := services[of(qpService)] == wire.QpType_XRC_SEND
	agree("flag for credits", qpGivesNoCredits, emulated.Bit(isXRC || qpHasSRQ.is(q.context)))
	if gives(change, qpPath.source) && !starts(change) {
		q.checkPath(modifyName, qpPath, q.context)
		agree("congestion template", qpSharesContext, emulated.Bit(of(qpCongestionTemplate)/templates == dip))
	}
	switch {
	case to == wire.QpState_RTR:
		q.checkReady()
	case to == wire.QpState_RTS && from == wire.QpState_RTR:
		q.checkPage(qpSends, &q.sends.Ring, qpSends.first, 0)
		q.checkPage(qpSends, &q.sends.Ring, qpAckedPage, 0)
		q.checkPage(qpExtras, &q.extras, qpExtras.first, 0)
	}
}

func (q *qp) checkReady() {
	q.checkPage(qpReceives, &q.receives.Ring, qpReceives.first, 0)
	if q.isHIP08 {
		q.checkPage(qpReceives, &q.receives.Ring, qpSecondReceives, 1)
	}
	q.agree(modifyName, "flag for the peer's credits", qpTakesCredits.get(q.context), 1)
	if turn, ack := qpLogTurnPackets.get(q.context), qpLogAckPackets.get(q.context); ack < turn {
		q.Remarkf(modifyName+" asks for ACKs within a turn", "every 2^%d packets of 2^%d", ack, turn)
	}
	q.Note(modifyName, q.Reach(qpReadsOutTable.get(q.context), readOutBytes))
	q.Note(modifyName, q.Reach(qpReadsInTable.get(q.context)|uint64(qpReadsInLow.get(q.context))<<4, readInBytes))
}

// checkPage leaves out a DCA QP, whose tables may be ahead of its context.
func (q *qp) checkPage(region layout, r *emulated.Ring, named wideField, index uint64) {
	if region.hops.is(q.context) && !q.View.GetDca() && r.Page != nil && index<<r.LogBytes < r.Bytes() {
		q.Note(modifyName, checkNamed(r.Buffer, index, named.get(q.context)))
	}
}
