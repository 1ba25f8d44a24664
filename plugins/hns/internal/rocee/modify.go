package rocee

import (
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The fields that transitions set. The states that the NIC has are numbered as the verbs have them.
var (
	qpState, qpMTU, qpPeer            = field{479, 477}, field{191, 188}, field{439, 416}
	qpReadable, qpWritable, qpAtomics = field{601, 601}, field{602, 602}, field{603, 603}
	qpSendPSN, qpRecvPSN              = field{1375, 1352}, field{863, 840}
	qpTimeout, qpRNRTimer             = field{223, 219}, field{639, 635}
	qpRetries, qpRNRRetries           = field{1690, 1688}, field{1946, 1944}
	qpLogReadsOut, qpSignalsSome      = field{1663, 1661}, field{2008, 2008}
	qpSendsPosted, qpReceivesPosted   = field{1263, 1248}, field{655, 640}
)

const qpPeerGID = 28

// errWrongState blames no driver, since a QP can enter ERR at any time.
var errWrongState = errors.New("the QP is in another state")

// target gives the state that a change asks for, if it asks for one.
func target(change []byte) (state wire.QpState, given bool) {
	return wire.QpState(qpState.get(change)), !qpState.is(change[qpContextBytes:])
}

func resets(change []byte) bool {
	state, given := target(change)
	return given && state == wire.QpState_RESET
}

// starts reports whether a change replaces the whole context, as the one from RESET to INIT does.
func starts(change []byte) bool {
	state, _ := target(change)
	return state == wire.QpState_INIT && !qpLogSends.is(change[qpContextBytes:])
}

func (d *device) modifyQP(c call) error {
	q, err := emulated.Find[*qp](d.Device, kindQP, c.number)
	switch state, given := target(c.in); {
	case !given:
		return emulated.Malformed("it gives no state")
	case starts(c.in):
		q, err = d.startQP(c)
	case state == wire.QpState_RESET && err != nil:
		return nil //nolint:nilerr // The driver takes a QP for failed even if we have refused to start it.
	case state == wire.QpState_RESET:
		return d.destroy(c)
	}
	if err != nil {
		return err
	}
	return q.move(c.in)
}

func (q *qp) move(change []byte) error {
	from := q.onNIC.State()
	to, _ := target(change)
	if from == wire.QpState_ERR && to != wire.QpState_ERR {
		return errWrongState
	}
	merge(q.context, change)
	switch to {
	case wire.QpState_RTR:
		if err := q.placeQueues(); err != nil {
			return err
		}
	case wire.QpState_ERR:
		q.giveUpPages()
		q.sendsPosted, q.receivesPosted = q.flushUpTo(qpSendsPosted, q.sends.Taken),
			q.flushUpTo(qpReceivesPosted, q.receives.Taken)
		if q.onNIC.SendCQ == nil {
			q.sendsPosted = 0
		}
	}
	if !q.onNIC.Modify(q.attributes(from, to)) {
		return emulated.Violationf("asks for a transition that is not allowed", "QP %d, from %s to %s",
			q.Number(), from, to)
	}
	return nil
}

// flushUpTo takes the driver's word for what has been posted, unless we have read more:
// the library rings before it updates the record that the driver copies.
func (q *qp) flushUpTo(posted field, taken uint16) uint16 {
	if given := uint16(posted.get(q.context)); int16(given-taken) > 0 || given-taken == 1<<logMaxDepth {
		return given
	}
	return taken
}

func (q *qp) attributes(from, to wire.QpState) *wire.ModifyQp {
	const mtuUnit = 128
	of := func(f field) *uint32 { return new(f.get(q.context)) }
	access := *of(qpReadable)*uint32(wire.Access_REMOTE_READ) | *of(qpWritable)*uint32(wire.Access_REMOTE_WRITE) |
		*of(qpAtomics)*uint32(wire.Access_REMOTE_ATOMIC)
	attributes := &wire.ModifyQp{
		State: to, Access: &access, Qkey: of(qpQKey), Mtu: new(uint32(mtuUnit) << *of(qpMTU)), RecvPsn: of(qpRecvPSN),
		Peer:        &wire.QpRef{By: &wire.QpRef_Number{Number: q.route(q.context[qpPeerGID:], *of(qpPeer))}},
		MaxRdAtomic: new(uint32(1) << *of(qpLogReadsOut)), MinRnrTimer: of(qpRNRTimer),
		Timeout: of(qpTimeout), RetryCount: of(qpRetries), RnrRetry: of(qpRNRRetries),
	}
	if from == wire.QpState_RTR {
		attributes.SendPsn = of(qpSendPSN)
	}
	return attributes
}

// queryQP gives zeros for one in RESET.
func (d *device) queryQP(c call) error {
	if q, ok := emulated.Lookup[*qp](d.Device, kindQP, c.number); ok {
		copy(c.out, q.context)
		values{qpState: uint32(q.onNIC.State()), qpSendsEnded: q.onNIC.Retired()}.writeTo(c.out)
	}
	return nil
}
