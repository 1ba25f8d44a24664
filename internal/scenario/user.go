package scenario

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A User holds pinned memory, mappings, one object of each kind that the device has, and requests that cannot end.
type User struct {
	traffic.Host
	// stalled has sends that find no receive, and its sender has receives that nothing fills. Its CQ is armed.
	stalled *traffic.Link
	channel wire.Handle
	waiting []uint64
	// dca says that its QPs take their buffers from a pool.
	dca bool
}

// NewUser opens a context in a process.
func NewUser(lab *harness.Lab, process *harness.Process) *User {
	var pool *wire.DcaPool
	if lab.Device().Advertises(wire.FeatureDCA) {
		pool = &wire.DcaPool{UnitBytes: new(lab.Device().GetPageBytes())}
	}
	u := &User{Host: traffic.On(lab, process.OpenWithPool(pool))}
	// A spec may have switched a feature off.
	u.dca = pool != nil && u.Advertises(wire.FeatureDCA)
	u.channel = u.Create(&wire.CreateChannel{Context: u.Context})
	cq := u.Create(&wire.CreateCq{Context: u.Context, Entries: traffic.QueueDepth, Channel: u.channel})
	u.stalled = u.PairOn(SlowRetries(lab), u.pooled, traffic.OnCQ(cq))
	u.waiting = slices.Concat(traffic.IDs(u.stalled.SendN(3)), traffic.IDs(u.stalled.Sender.Post(2)))
	u.Must(cq, &wire.ArmCq{})
	u.makeOthers()
	return u
}

// SlowRetries is a path on which a send that finds no receive does not keep a CPU busy.
func SlowRetries(lab *harness.Lab) harness.Path {
	const twentyMs = 22
	path := lab.Path(traffic.RC)
	path.RNRTimer = twentyMs
	return path
}

func (u *User) pooled(create *wire.CreateQp) { create.Dca = u.dca }

func (u *User) makeOthers() {
	has, page := u.Advertises, uint64(u.Device().GetPageBytes())
	if has(wire.FeatureSRQ) {
		srq := u.NewSRQ()
		srq.Post(3)
		srq.Arm(1)
		srq.Connect(traffic.RC).SendN(1)
	}
	if u.Device().Advertises(wire.FeatureUD) {
		datagrams := u.Pair(traffic.UD)
		datagrams.Receiver.Post(1)
		if has(wire.FeatureMulticast) {
			u.Create(&wire.AttachMulticast{Qp: datagrams.Receiver.Handle, Group: u.Group(0)})
		}
	}
	// One driver ends a debug kernel's checks of locks if it is reset with such a QP.
	if has(wire.FeatureXRC) && u.Lab.Rand().IntN(4) == 0 {
		xrcd := u.Create(&wire.OpenXrcd{Context: u.Context})
		u.Create(&wire.CreateQp{Type: wire.QpType_XRC_RECV, Xrcd: xrcd})
	}
	if has(wire.FeatureWindows) {
		u.Create(&wire.AllocMw{Pd: u.PD})
	}
	if has(wire.FeatureOnDemandPaging) {
		paged := u.Create(&wire.RegMr{Pd: u.PD, Length: 4 * page,
			Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_ON_DEMAND)})
		u.Try(u.PD, &wire.AdviseMr{Spans: []*wire.Span{{Mr: paged, Length: uint32(page)}}, ForWriting: true})
	}
}

// Work starts threads that write, take QPs through their lives and register memory, each until a call fails.
func (u *User) Work() (tasks []wire.Handle) {
	link, pause := u.Pair(traffic.RC, u.pooled), u.Lab.Quiet()/5
	writes := []*wire.Op{wire.On(link.Sender.Handle, traffic.Chain(link.Write())),
		wire.On(link.Sender.CQ, &wire.Poll{Count: 1, TimeoutNs: int64(u.Lab.Quiet())})}
	mr := u.NewHandle()
	regions := []*wire.Op{wire.On(mr, &wire.RegMr{Pd: u.PD, Length: 16 << 10, Access: u.Device().WidestAccess()}),
		wire.On(mr, &wire.Destroy{})}
	for _, round := range [][]*wire.Op{writes, u.lifecycle(), regions} {
		tasks = append(tasks,
			u.Create(&wire.Start{Ops: wire.StopOnFailure(round...), Repeat: true, IntervalNs: int64(pause)}))
	}
	return tasks
}

// lifecycle makes a CQ, an SRQ if there are any, and a QP, connects that, and destroys all.
func (u *User) lifecycle() []*wire.Op {
	cq, qp, srq := u.NewHandle(), u.NewHandle(), wire.Handle(0)
	round := []*wire.Op{wire.On(cq, &wire.CreateCq{Context: u.Context, Entries: traffic.QueueDepth})}
	if u.Advertises(wire.FeatureSRQ) {
		srq = u.NewHandle()
		round = append(round, wire.On(srq, &wire.CreateSrq{Pd: u.PD, Attr: traffic.Attr(traffic.Depth)}))
	}
	round = append(round, wire.On(qp, u.QPRequest(traffic.RC, cq, srq)))
	ends := lists.Map(round, func(made *wire.Op) *wire.Op { return wire.On(made.GetHandle(), &wire.Destroy{}) })
	slices.Reverse(ends)
	return slices.Concat(round, u.Lab.Path(traffic.RC).Connect(qp, qp), ends)
}

// longWait is for what may have to outlast a command that is never answered.
func longWait(lab *harness.Lab) time.Duration { return lab.Patience() + ops.CommandTimeout }

// Rests stops threads, and requires that each returns. It reports whether no call has failed.
func (u *User) Rests(tasks ...wire.Handle) (succeeded bool) {
	succeeded = true
	for _, task := range tasks {
		ended := u.Must(task, &wire.Await{Stop: true, TimeoutNs: int64(longWait(u.Lab))}).Result().GetTask()
		u.Lab.Require("a thread's calls return", ended.GetDone()).To(BeTrue())
		succeeded = succeeded && !slices.ContainsFunc(ended.GetResults(), (*wire.Result).Failed)
	}
	return succeeded
}

// EndsRequests moves the stalled QP to ERR, if that can still be done. No request may then end twice, or with success.
// If they must flush, each has to end, and the armed CQ has to tell of that.
func (u *User) EndsRequests(mustFlush bool) {
	const check, lost = "the requests that were waiting", "not all end"
	qp := u.stalled.Sender
	u.Try(qp.Handle, &wire.ModifyQp{State: wire.QpState_ERR})
	var completions []*wire.Completion
	if mustFlush {
		const told = "an armed CQ tells of the flushes"
		event := u.Must(u.channel, &wire.GetCqEvent{TimeoutNs: int64(u.Lab.PatienceFor(told, "false"))}).Result()
		u.Lab.Require(told, event.GetNotified() == qp.CQ).To(BeTrue())
		completions = qp.Poll(len(u.waiting), u.Lab.PatienceFor(check, lost))()
	}
	completions = append(completions, qp.Drain()...)
	ids, outcome := traffic.IDs(completions), "each ends once"
	switch {
	case slices.ContainsFunc(ids, func(id uint64) bool { return !slices.Contains(u.waiting, id) }):
		outcome = "one ends that was never posted"
	case len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids):
		outcome = "one ends twice"
	case slices.Contains(traffic.Statuses(completions), wire.Status_SUCCESS):
		outcome = "one ends with success"
	case mustFlush && len(ids) < len(u.waiting):
		outcome = lost
	}
	u.Lab.Require(check, outcome).To(Equal("each ends once"))
}

// MissesNoFlush polls one flush of a device that has died, as a consumer in the kernel does whose budget is spent.
// Arming the CQ must then tell it of the others.
func (u *User) MissesNoFlush() {
	const check = "arming tells of the flushes that are left"
	qp := u.stalled.Sender
	u.Must(u.channel, &wire.GetCqEvent{TimeoutNs: int64(u.Lab.Patience())})
	qp.Completions(1)
	event := &wire.GetCqEvent{TimeoutNs: int64(u.Lab.PatienceFor(check, "false"))}
	told := u.Must(qp.CQ, &wire.ArmCq{ReportMissed: true}).Result().GetKernelCq().GetMissed() ||
		u.Must(u.channel, event).Result().GetNotified() == qp.CQ
	u.Lab.Require(check, told).To(BeTrue())
}

// A Connection is one through rdma_cm. IDs are those of its ends.
type Connection struct {
	traffic.Host
	IDs []wire.Handle
}

// Connect returns nil if the port has no rdma_cm, or a known fault has broken that.
func Connect(lab *harness.Lab, process *harness.Process) *Connection {
	if !lab.Device().Advertises(wire.FeatureCM) {
		return nil
	}
	c := &Connection{Host: traffic.On(lab, process.OpenCM())}
	patience, newID := lab.Patience(), func() wire.Handle { return c.Create(&wire.CreateCmId{Context: c.Context}) }
	listener, client, server := newID(), newID(), c.NewHandle()
	gets := func(id wire.Handle, due wire.CmEvent_Type) {
		event := c.Must(id, &wire.GetCmEvent{TimeoutNs: int64(patience)}).Result().GetCmEvent()
		lab.Require("an event on the way to a connection", fmt.Sprint(event != nil, event.GetType())).
			To(Equal(fmt.Sprint(true, due)))
	}
	tie := func(id wire.Handle) {
		create := c.PlainQP(traffic.RC)
		create.CmId = id
		c.Create(create)
	}
	c.MustAll(wire.On(listener, &wire.CmBind{}), wire.On(listener, &wire.CmListen{}), wire.On(client,
		&wire.CmResolveAddr{To: &wire.CmAddress{PortOf: listener}, TimeoutMs: uint32(patience.Milliseconds())}))
	gets(client, wire.CmEvent_ADDR_RESOLVED)
	c.Must(client, &wire.CmResolveRoute{TimeoutMs: uint32(patience.Milliseconds())})
	gets(client, wire.CmEvent_ROUTE_RESOLVED)
	tie(client)
	c.Must(client, &wire.CmConnect{})
	const check = "a request of rdma_cm reaches its listener"
	wait := lab.PatienceFor(check, wire.Errno_ETIMEDOUT.String())
	request := &wire.GetCmRequest{Context: c.Context, Listener: listener, TimeoutNs: int64(wait)}
	if !c.Accepted(check, c.Try(server, request)) {
		return nil
	}
	tie(server)
	c.Must(server, &wire.CmAccept{})
	gets(client, wire.CmEvent_ESTABLISHED)
	gets(server, wire.CmEvent_ESTABLISHED)
	c.IDs = []wire.Handle{client, server}
	return c
}

// WorksAnew requires that a new context carries a message, and that rdma_cm connects.
func WorksAnew(lab *harness.Lab) {
	link := traffic.Open(lab).Pair(traffic.RC)
	link.Carry("a message of a new context", link.Message(traffic.Payload))
	Connect(lab, lab.Process())
}
