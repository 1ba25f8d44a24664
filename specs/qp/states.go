package qp

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const (
	reset, initial = wire.QpState_RESET, wire.QpState_INIT
	rtr, rts       = wire.QpState_RTR, wire.QpState_RTS
	failed         = wire.QpState_ERR
)

// upwards are the states through which a QP is brought up.
var upwards = []wire.QpState{reset, initial, rtr, rts}

// anyQP makes one of any transport.
func anyQP(host traffic.Host, transport wire.QpType) traffic.QP {
	if transport == wire.QpType_XRC_SEND || transport == wire.QpType_XRC_RECV {
		host.Need(wire.FeatureXRC)
	}
	if transport == wire.QpType_XRC_RECV {
		return host.NewQP(&wire.CreateQp{Type: transport, Xrcd: host.Create(&wire.OpenXrcd{Context: host.Context})})
	}
	return host.NewShaped(transport)
}

var everyTransport = append(slices.Clip(traffic.All), wire.QpType_XRC_SEND, wire.QpType_XRC_RECV)

// masked is a move that has just the attributes of a mask, out of values for all.
func masked(all *wire.ModifyQp, to wire.QpState, mask ops.Mask) *wire.ModifyQp {
	modify := proto.CloneOf(all)
	modify.State, modify.MaskFlip = to, uint32(ops.MaskOf(all)^(mask|wire.Attribute_QP_STATE))
	return modify
}

// rise is the move to the next state, with all that it requires.
func rise(transport wire.QpType, all *wire.ModifyQp, to wire.QpState) *wire.ModifyQp {
	transition, _ := ops.TransitionOf(transport, to-1, to)
	return masked(all, to, transition.Required)
}

// attributes lists the bits of a mask, but those of features that a device need not have.
func attributes(mask ops.Mask) (bits []wire.Attribute) {
	const leftOut = wire.Attribute_QP_STATE | wire.Attribute_QP_CUR_STATE | wire.Attribute_QP_ALT_PATH |
		wire.Attribute_QP_PATH_MIG_STATE
	for bit := wire.Attribute_QP_STATE; bit <= wire.Attribute_QP_DEST_QPN; bit <<= 1 {
		if mask&bit&^leftOut != 0 {
			bits = append(bits, bit)
		}
	}
	return bits
}

var _ = rules.Add(harness.Rule{
	ID: "QP-1",
	Statement: "A QP changes its state only as the table allows, with each attribute that the change requires and " +
		"none that it forbids. A change that is refused leaves the state as it was.",
	Source:    "ibv_modify_qp(3) and InfiniBand Architecture 11.2.4.2",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// inEachState calls body with a QP in each state on its way up, as long as body has left it there.
	inEachState := func(transport wire.QpType, body func(qp traffic.QP, all *wire.ModifyQp, state wire.QpState) bool) {
		qp := anyQP(*host, transport)
		all := settings(qp, 0)
		for _, state := range upwards {
			if state != reset {
				qp.Must(qp.Handle, rise(transport, all, state))
			}
			if !body(qp, all, state) {
				return
			}
		}
	}
	// refusesAll posts the moves in one batch. What follows one that is accepted says nothing.
	refusesAll := func(qp traffic.QP, state wire.QpState, names []string, moves []*wire.ModifyQp) bool {
		results := lists.Map(moves,
			func(move *wire.ModifyQp) *harness.Pending { return qp.Queue(wire.On(qp.Handle, move)) })
		for i, pending := range results {
			if qp.Refused(names[i], pending.Result()); !pending.Result().Failed() {
				return false
			}
		}
		return lab.Require("the state after moves that were refused in "+state.String(), qp.State()).To(Equal(state))
	}
	// withEach tries a move from each state with each of some bits of its mask changed.
	withEach := func(transport wire.QpType, how string, bits func(ops.Transition) ops.Mask) {
		inEachState(transport, func(qp traffic.QP, all *wire.ModifyQp, state wire.QpState) bool {
			var names []string
			var moves []*wire.ModifyQp
			to := min(state+1, rts)
			transition, _ := ops.TransitionOf(transport, state, to)
			for _, bit := range attributes(bits(transition)) {
				names = append(names, fmt.Sprintf("%s to %s %s %s", state, to, how, bit))
				moves = append(moves, masked(all, to, transition.Required^bit))
			}
			return refusesAll(qp, state, names, moves)
		})
	}

	traffic.Over(everyTransport, "refuses a move that lacks a required attribute", harness.ByDriver,
		func(transport wire.QpType) {
			withEach(transport, "without", func(t ops.Transition) ops.Mask { return t.Required })
		})

	// The kernel drops the attributes of XRC's other half before any driver sees them.
	traffic.Over(traffic.All, "refuses a move that has a forbidden attribute", harness.ByDriver,
		func(transport wire.QpType) {
			withEach(transport, "with", func(t ops.Transition) ops.Mask { return ^(t.Required | t.Optional) })
		})

	traffic.Over(everyTransport, "refuses a move to a state that does not follow", harness.ByDriver,
		func(transport wire.QpType) {
			refusesOthers := func(qp traffic.QP, all *wire.ModifyQp, state wire.QpState) bool {
				var names []string
				var moves []*wire.ModifyQp
				for to := initial; to < failed; to++ {
					if _, allowed := ops.TransitionOf(transport, state, to); !allowed {
						names, moves = append(names, fmt.Sprintf("%s to %s", state, to)),
							append(moves, rise(transport, all, to))
					}
				}
				return refusesAll(qp, state, names, moves)
			}
			inEachState(transport, func(qp traffic.QP, all *wire.ModifyQp, state wire.QpState) bool {
				if !refusesOthers(qp, all, state) || state != rts {
					return state != rts
				}
				qp.MoveTo(failed)
				return refusesOthers(qp, all, failed)
			})
		})

	traffic.Over(everyTransport, "goes to ERR and to RESET from each state", harness.ByDriver,
		func(transport wire.QpType) {
			qp := anyQP(*host, transport)
			all := settings(qp, 0)
			for _, path := range [][]wire.QpState{{reset}, {initial, reset}, {initial, failed, failed, reset},
				{initial, rtr, reset},
				{initial, rtr, failed, reset}, {initial, rtr, rts, reset}, {initial, rtr, rts, failed}} {
				queries := lists.Map(path, func(state wire.QpState) *harness.Pending {
					if state == reset || state == failed {
						qp.MoveTo(state)
					} else {
						qp.Must(qp.Handle, rise(transport, all, state))
					}
					return qp.Must(qp.Handle, &wire.QueryQp{})
				})
				lab.Require("the states of a QP", lists.Map(queries, func(query *harness.Pending) wire.QpState {
					return query.Result().GetQp().GetState()
				})).To(Equal(path))
			}
		})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-7",
	Statement: "A QP in SQD ends the sends that have begun and says so with SQ_DRAINED. It begins no other until it " +
		"is back in RTS, and goes on receiving.",
	Source: "ibv_modify_qp(3), ibv_get_async_event(3) and InfiniBand Architecture 10.3.1.5",
}, func(lab *harness.Lab) {
	const sqd = wire.QpState_SQD
	drain := func(link *traffic.Link) {
		link.Has("SQD", link.Try(link.Sender.Handle, &wire.ModifyQp{State: sqd, NotifyDrained: new(true)}),
			lab.Profile().SqDrain)
	}
	drained := func(link *traffic.Link) bool {
		return lab.Require("SQ_DRAINED is raised",
			link.Sender.AwaitEvent(link.Sender.Handle, wire.EventType_SQ_DRAINED)).To(BeTrue())
	}

	traffic.Over(traffic.All, "holds new sends back and goes on receiving", harness.ByDevice,
		func(transport wire.QpType) {
			link := traffic.Open(lab).Pair(transport)
			link.Carry("a message before", link.Message(traffic.Payload))
			drain(link)
			if !drained(link) {
				return
			}
			lab.Require("the state", link.Sender.State()).To(Equal(sqd))
			held := link.Messages(2)
			receives := link.PostFor(held)
			link.Send(held...)
			link.CompletesNothing("completions of sends that were posted in SQD")
			back := link.Reversed()
			if transport == traffic.UD {
				back.AH = back.Sender.Create(&wire.CreateAh{Pd: back.Sender.PD,
					Address: back.Receiver.Device().GetAddress()})
			}
			back.Carry("a message to a QP in SQD", back.Message(traffic.Payload))
			link.Sender.MoveTo(rts)
			link.Carried("the sends that were posted in SQD", held, receives)
		})

	It("is not drained while a send waits for its receive", harness.ByDevice, func() {
		link := traffic.Open(lab).Pair(traffic.RC)
		// The write's completion shows that the queue is at work, and the quiet moment lets the send begin.
		messages := link.Send(link.Write(), link.Message(traffic.Payload))
		link.Transferred(messages[0])
		link.Sender.CompletesNothing("completions with no receive")
		drain(link)
		// The query comes last, since a device may take a moment to find that it has nothing to drain.
		events := link.Sender.Events(link.Sender.Handle)
		query := link.Must(link.Sender.Handle, &wire.QueryQp{Attributes: true}).Result().GetQp()
		if !query.GetAttributes().GetDraining() {
			lab.Skip("the send had not begun, or the device does not count one that is to be tried again")
		}
		lab.Require("events while it drains", events).To(BeEmpty())
		if link.Carried("a send that had begun", messages[1:], link.PostFor(messages[1:])) {
			drained(link)
		}
	})
})
