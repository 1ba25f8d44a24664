package sweep

import (
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Only RC and UD are sure to exist, and a UC QP with an SRQ is not in the standard.
var qpKinds = []Verb{
	{Name: "rc", shape: plain},
	{Name: "rc-srq", shape: withSRQ, needs: needsSRQ},
	{Name: "uc", shape: shape{transport: wire.QpType_UC}, optional: true},
	{Name: "uc-srq", shape: shape{transport: wire.QpType_UC, hasSRQ: true}, needs: needsSRQ, optional: true},
	{Name: "ud", shape: withAH},
	{Name: "ud-srq", shape: shape{transport: wire.QpType_UD, hasSRQ: true}, needs: needsSRQ},
	{Name: "xrc-send", shape: shape{transport: wire.QpType_XRC_SEND}, needs: needsXRC},
	{Name: "xrc-recv", shape: shape{transport: wire.QpType_XRC_RECV}, needs: needsXRC},
	{Name: "dca", shape: shape{transport: wire.QpType_RC, dca: true}, needs: []string{wire.FeatureDCA}},
	{Name: "packet-credits", shape: shape{transport: wire.QpType_RC, credits: true},
		needs: []string{wire.FeaturePacketCredits}},
}

func (s shape) isXRC() bool {
	return s.transport == wire.QpType_XRC_SEND || s.transport == wire.QpType_XRC_RECV
}

func forEachQP(family, suffix string, prepare func(*stage) call) []Verb {
	verbs := slices.Clone(qpKinds)
	for i := range verbs {
		verbs[i].Name, verbs[i].prepare = strings.TrimSuffix(family+"/"+verbs[i].Name+"/"+suffix, "/"), prepare
	}
	return verbs
}

func qpCreates() []Verb {
	return forEachQP("create-qp", "", func(s *stage) call {
		c := call{op: s.creating(&s.qp, s.createQP()), use: func() {
			s.queryQP("the new QP is not in RESET")
			s.carry()
		}}
		if s.isXRC() {
			return c
		}
		wrs, sges := s.lab.Info().Device.GetMaxQpWr()+1, s.lab.Info().Device.GetMaxSge()+1
		// A limit holds for both queues of each kind of QP, so unless it is exact, some may rightly have a few times
		// more.
		const far = 64
		exact := s.lab.Info().Profile.GetLimitsAreExact()
		c.misuses = []misuse{
			{"max_send_wr past the limit", func(op *wire.Op) { op.GetCreateQp().Cap.MaxSendWr = wrs }, exact},
			{"max_send_wr far past the limit", func(op *wire.Op) { op.GetCreateQp().Cap.MaxSendWr = far * wrs }, true},
			{"max_send_sge past the limit", func(op *wire.Op) { op.GetCreateQp().Cap.MaxSendSge = sges }, exact},
		}
		if !s.hasSRQ {
			c.misuses = append(c.misuses,
				misuse{"max_recv_wr past the limit", func(op *wire.Op) { op.GetCreateQp().Cap.MaxRecvWr = wrs }, exact},
				misuse{"max_recv_wr far past the limit", func(op *wire.Op) {
					op.GetCreateQp().Cap.MaxRecvWr = far * wrs
				}, true},
				misuse{"max_recv_sge past the limit", func(op *wire.Op) {
					op.GetCreateQp().Cap.MaxRecvSge = sges
				}, exact},
				misuse{"both max_sge far past the limit", func(op *wire.Op) {
					op.GetCreateQp().Cap.MaxSendSge, op.GetCreateQp().Cap.MaxRecvSge = far*sges, far*sges
				}, true})
		}
		return c
	})
}

func transitions() (verbs []Verb) {
	for _, t := range []struct {
		name     string
		from, to wire.QpState
	}{
		{"init", wire.QpState_RESET, wire.QpState_INIT},
		{"rtr", wire.QpState_INIT, wire.QpState_RTR},
		{"rts", wire.QpState_RTR, wire.QpState_RTS},
		{"sqd", wire.QpState_RTS, wire.QpState_SQD},
		{"err", wire.QpState_RTS, wire.QpState_ERR},
		{"reset", wire.QpState_RTS, wire.QpState_RESET},
	} {
		for _, verb := range forEachQP("modify-qp", t.name, func(s *stage) call { return s.transition(t.from, t.to) }) {
			// The contract has no path for XRC.
			if verb.optional = verb.optional || t.to == wire.QpState_SQD; !verb.shape.isXRC() {
				verbs = append(verbs, verb)
			}
		}
	}
	return verbs
}

func (s *stage) transition(from, to wire.QpState) call {
	s.bringTo(from)
	c := call{
		op: wire.On(s.qp, &wire.ModifyQp{State: to}),
		intact: func() {
			if s.queryQP("the QP has changed its state"); from == wire.QpState_RTS {
				s.carry()
			}
		},
		use: func() {
			s.state = to
			s.queryQP("the QP has not changed its state")
			s.carry()
		},
	}
	if from == wire.QpState_RTS {
		return c
	}
	c.op = s.entering(to)
	modify := c.op.GetModifyQp()
	spoil := func(name string, present, forbidden bool, change func(*wire.ModifyQp)) {
		if present {
			c.misuses = append(c.misuses, misuse{name, func(op *wire.Op) { change(op.GetModifyQp()) }, forbidden})
		}
	}
	const most = 255
	spoil("a state that is skipped", to != wire.QpState_RTS, true, func(m *wire.ModifyQp) { m.State++ })
	spoil("no first PSN", modify.SendPsn != nil, true, func(m *wire.ModifyQp) { m.SendPsn = nil })
	spoil("a P_Key index past the table", modify.PkeyIndex != nil, false, func(m *wire.ModifyQp) {
		m.PkeyIndex = new(uint32(0xfffe))
	})
	spoil("an MTU past the port's", modify.Mtu != nil, false, func(m *wire.ModifyQp) { m.Mtu = new(uint32(8192)) })
	spoil("an address that does not resolve", modify.Address != nil, false,
		func(m *wire.ModifyQp) { m.Address = nowhere() })
	spoil("too many incoming reads", modify.MaxDestRdAtomic != nil, false, func(m *wire.ModifyQp) {
		m.MaxDestRdAtomic = new(uint32(most))
	})
	spoil("too many outgoing reads", modify.MaxRdAtomic != nil, false, func(m *wire.ModifyQp) {
		m.MaxRdAtomic = new(uint32(most))
	})
	spoil("a timeout past its field", modify.Timeout != nil, false, func(m *wire.ModifyQp) {
		m.Timeout = new(uint32(most))
	})
	return c
}
