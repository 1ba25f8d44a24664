package sweep

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const qpDepth = 4

// A qpKind is a transport, which is RC if it is zero, and the feature that the QP is made with, if any.
type qpKind struct {
	transport wire.QpType
	with      string
}

func (k qpKind) qpType() wire.QpType { return cmp.Or(k.transport, wire.QpType_RC) }
func (k qpKind) isRC() bool          { return k.qpType() == wire.QpType_RC }
func (k qpKind) isXRC() bool         { return k.with == wire.FeatureXRC }

var extendedQP = qpKind{with: wire.FeatureExtendedAPI}

var qpVariants = []Verb{
	{Name: "rc"},
	{Name: "rc-srq", qp: withSRQ},
	{Name: "uc", qp: qpKind{transport: wire.QpType_UC}},
	{Name: "uc-srq", qp: qpKind{wire.QpType_UC, wire.FeatureSRQ}},
	{Name: "ud", qp: qpKind{transport: wire.QpType_UD}},
	{Name: "ud-srq", qp: qpKind{wire.QpType_UD, wire.FeatureSRQ}},
	{Name: "xrc-send", qp: qpKind{wire.QpType_XRC_SEND, wire.FeatureXRC}},
	{Name: "xrc-recv", qp: qpKind{wire.QpType_XRC_RECV, wire.FeatureXRC}},
	{Name: "dca", qp: qpKind{with: wire.FeatureDCA}},
	{Name: "packet-credits", qp: qpKind{with: wire.FeaturePacketCredits}},
}

var qpVerbs = subject{
	// The transitions come before any verb that sends a message first.
	creates: slices.Concat(
		forEachQP("create-qp/", "", createQP),
		[]Verb{{Name: "create-qp/extended", qp: extendedQP, prepare: createQP}},
		transition("/init", wire.QpState_RESET, wire.QpState_INIT),
		transition("/rtr", wire.QpState_INIT, wire.QpState_RTR),
		transition("/rts", wire.QpState_RTR, wire.QpState_RTS),
		transition("/sqd", wire.QpState_RTS, wire.QpState_SQD),
		transition("/err", wire.QpState_RTS, wire.QpState_ERR),
		transition("/reset", wire.QpState_RTS, wire.QpState_RESET),
	),
	uses: []Verb{{Name: "query-qp", prepare: func(f *fixture) call {
		f.bringTo(wire.QpState_RTS)
		return call{op: wire.On(f.qp(), &wire.QueryQp{})}
	}}},
	destroys: forEachQP("destroy-qp/", "", destroying((*fixture).qp)),
}

func forEachQP(prefix, suffix string, prepare func(*fixture) call) []Verb {
	return lists.Map(qpVariants, func(v Verb) Verb {
		return Verb{Name: prefix + v.Name + suffix, qp: v.qp, lacks: lacksUCOrSQD, prepare: prepare}
	})
}

// lacksUCOrSQD is in doubt after an EINVAL, with which several drivers say that they lack these.
func lacksUCOrSQD(profile *wire.Profile, last *ops.Call) (lacks, inDoubt bool) {
	create, stated := last.Op.GetCreateQp(), profile.UcQp
	if last.Op.GetModifyQp().GetState() == wire.QpState_SQD {
		stated = profile.SqDrain
	} else if create.GetType() != wire.QpType_UC {
		return false, false
	}
	// ibv_create_qp(3) has a UC QP with an SRQ fail.
	lacks = last.Result.ShowsLack(stated) || (last.Result.Failed() && create.GetSrq() != 0)
	return lacks, stated == nil && last.Result.Cause() == wire.Errno_EINVAL
}

func (f *fixture) qp() wire.Handle { return f.the(f.newQP()) }

func (f *fixture) newQP() *wire.CreateQp {
	if f.transport == wire.QpType_XRC_RECV {
		return &wire.CreateQp{Type: f.transport, Xrcd: f.xrcd()}
	}
	create := &wire.CreateQp{
		Pd: f.pd(), Type: f.qpType(), SendCq: f.cq(), RecvCq: f.cq(),
		Dca: f.with == wire.FeatureDCA, PacketCredits: f.with == wire.FeaturePacketCredits,
		Cap: &wire.QpCap{MaxSendWr: qpDepth, MaxRecvWr: f.receives, MaxSendSge: 1, MaxRecvSge: 1},
	}
	if f.with == wire.FeatureSRQ {
		create.Srq = f.srq()
	} else if f.qpKind == extendedQP {
		create.SendOps = ops.UsualOpcodes(create.GetType(), f.Device)
	} else if f.isXRC() {
		create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = 0, 0
	}
	return create
}

func createQP(f *fixture) call {
	create := f.newQP()
	c := call{op: f.making(create), use: func() {
		f.expectState(wire.QpState_RESET, "the new QP is not in RESET")
		f.sendMessage()
	}}
	if f.isXRC() {
		return c
	}
	// A limit holds for both queues of each kind of QP, so unless it is exact, some may rightly have a few times more.
	const far = 64
	size, wrs, sges, exact := create.Cap, f.Device.GetMaxQpWr()+1, f.Device.GetMaxSge()+1, f.Profile.GetLimitsAreExact()
	c.bad = []badArgument{
		{"max_send_wr past the limit", exact, func() { size.MaxSendWr = wrs }},
		{"max_send_wr far past the limit", true, func() { size.MaxSendWr = far * wrs }},
		{"max_send_sge past the limit", exact, func() { size.MaxSendSge = sges }},
	}
	if create.GetSrq() == 0 {
		c.bad = append(c.bad, []badArgument{
			{"max_recv_wr past the limit", exact, func() { size.MaxRecvWr = wrs }},
			{"max_recv_wr far past the limit", true, func() { size.MaxRecvWr = far * wrs }},
			{"max_recv_sge past the limit", exact, func() { size.MaxRecvSge = sges }},
			{"both max_sge far past the limit", true, func() { size.MaxSendSge, size.MaxRecvSge = far*sges, far*sges }},
		}...)
	}
	return c
}

// transition leaves out XRC, whose QP has no peer here.
func transition(suffix string, from, to wire.QpState) []Verb {
	return slices.DeleteFunc(forEachQP("modify-qp/", suffix, func(f *fixture) call {
		f.bringTo(from)
		op := f.entering(to)
		return call{
			op: op, bad: badAttributes(op.GetModifyQp()), onlyAsks: from != wire.QpState_RTS,
			intact: func(*wire.Op) {
				f.expectState(from, "the QP has changed its state")
				if from == wire.QpState_RTS {
					f.sendMessage()
				}
			},
			use: func() {
				f.state = to
				f.expectState(to, "the QP has not changed its state")
				f.sendMessage()
			},
		}
	}), func(v Verb) bool { return v.qp.isXRC() })
}

// badAttributes spoils those that are present.
func badAttributes(m *wire.ModifyQp) (bad []badArgument) {
	if m.State == wire.QpState_INIT || m.State == wire.QpState_RTR {
		bad = append(bad, badArgument{"a state that is skipped", true, func() { m.State++ }})
	}
	if m.SendPsn != nil {
		bad = append(bad, badArgument{"no first PSN", true, func() { m.SendPsn = nil }})
	}
	tooLarge := func(name string, field **uint32, value uint32) {
		if *field != nil {
			bad = append(bad, badArgument{name, false, func() { *field = &value }})
		}
	}
	tooLarge("a P_Key index past the table", &m.PkeyIndex, 0xfffe)
	tooLarge("an MTU past the port's", &m.Mtu, 8192)
	if m.Address != nil {
		bad = append(bad, unresolvable(&m.Address))
	}
	tooLarge("too many incoming reads", &m.MaxDestRdAtomic, 255)
	tooLarge("too many outgoing reads", &m.MaxRdAtomic, 255)
	tooLarge("a timeout past its field", &m.Timeout, 255)
	return bad
}

// upwards are the states after RESET, up to RTS.
var upwards = []wire.QpState{wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS}

// entering returns the op that takes the QP to a state. For one of upwards, it must be in the one before.
func (f *fixture) entering(state wire.QpState) *wire.Op {
	if !slices.Contains(upwards, state) {
		return wire.On(f.qp(), &wire.ModifyQp{State: state})
	}
	return harness.NewPath(f.Device, f.qpType()).Connect(f.qp(), f.qp())[slices.Index(upwards, state)]
}

// bringTo goes through RESET if the QP is not on its way up.
func (f *fixture) bringTo(state wire.QpState) {
	// A QP that is still draining may refuse every other state.
	if f.state == wire.QpState_SQD {
		f.must(f.entering(wire.QpState_ERR))
	}
	if f.state == wire.QpState_SQD || f.state == wire.QpState_ERR {
		f.must(f.entering(wire.QpState_RESET))
	}
	for _, next := range upwards[slices.Index(upwards, f.state)+1 : slices.Index(upwards, state)+1] {
		f.must(f.entering(next))
	}
	f.state = state
}

func (f *fixture) expectState(state wire.QpState, symptom string) {
	inState := func(r *wire.Result) bool { return r.GetQp().GetState() == state }
	f.expect(wire.On(f.qp(), &wire.QueryQp{}), symptom, inState)
}
