// Command selftest is rdmacheck with specs that break the lab, each followed by one
// that shows whether the run has recovered. Most need crashplugin.
package main

import (
	"flag"
	"math"
	"os"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/tools/e2e"
)

func createSRQ(endpoint *harness.Endpoint) wire.Handle {
	return endpoint.Create(&wire.CreateSrq{Pd: endpoint.PD, Attr: &wire.SrqAttr{MaxWr: 1, MaxSge: 1}})
}

func rule(id string, trigger func(*harness.Lab)) harness.Rule {
	return harness.Rule{ID: id, Statement: "The lab survives " + id + ".", Specs: func(lab *harness.Lab) {
		It("trigger", harness.ByDriver, func() { trigger(lab) })
		It("recovery", harness.ByDriver, func() {
			endpoint := lab.Open()
			Expect(endpoint.Try(createSRQ(endpoint), &wire.QuerySrq{}).GetSrq().GetMaxWr()).To(BeNumerically(">=", 1))
		})
	}}
}

func crash(how e2e.CrashType) func(*harness.Lab) {
	return func(lab *harness.Lab) {
		endpoint := lab.Open()
		createSRQ(endpoint)
		endpoint.Must(endpoint.Create(&wire.CreatePool{Pd: endpoint.PD}),
			&wire.PoolInit{Attr: &wire.SrqAttr{MaxWr: uint32(how)}})
	}
}

// slowVerbs is one batch that takes far longer than its deadline, though each of its verbs returns.
func slowVerbs(lab *harness.Lab) {
	endpoint := lab.Open()
	pool := endpoint.Create(&wire.CreatePool{Pd: endpoint.PD})
	slow := wire.On(pool, &wire.PoolInit{Attr: &wire.SrqAttr{MaxWr: uint32(e2e.TakeASecond)}})
	endpoint.MustAll(slices.Repeat([]*wire.Op{slow}, 100)...)
}

// deadlock destroys a QP on the very thread that would have to acknowledge its event.
func deadlock(lab *harness.Lab) {
	endpoint := lab.Open()
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1})
	qp := endpoint.Create(&wire.CreateQp{
		Pd: endpoint.PD, Type: wire.QpType_UD, SendCq: cq, RecvCq: cq, Srq: createSRQ(endpoint),
		Cap: &wire.QpCap{MaxSendWr: 1},
	})
	endpoint.MustAll(lab.Path(wire.QpType_UD).Connect(qp, 0)...)
	endpoint.Must(qp, &wire.ModifyQp{State: wire.QpState_ERR})
	_, raised := endpoint.HoldEvent(qp)
	Expect(raised).To(BeTrue())
	endpoint.Must(qp, &wire.Destroy{})
}

// fromTheFuture sends a field that no plugin knows.
func fromTheFuture(lab *harness.Lab) {
	endpoint := lab.Open()
	query := &wire.QuerySrq{}
	query.ProtoReflect().SetUnknown([]byte{0x78, 1})
	endpoint.Try(createSRQ(endpoint), query)
}

// extensions sees what the DCA and credit specs rely on, through the real library.
func extensions(lab *harness.Lab) {
	lab.Need(wire.FeaturePacketCredits)
	endpoint := lab.Process().OpenWithPool(&wire.DcaPool{})
	cq, qp := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1}), endpoint.NewHandle()
	create := &wire.CreateQp{Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq, PacketCredits: true,
		Cap: &wire.QpCap{MaxSendWr: math.MaxInt32}}
	Expect(endpoint.Try(qp, create).Cause()).To(Equal(wire.Errno_EINVAL))
	create.Cap.MaxSendWr = 1
	Expect(endpoint.TryShortOf(&wire.Shortage{Of: &wire.Shortage_Mallocs{}}, qp, create).Cause()).
		To(Equal(wire.Errno_ENOMEM))
	Expect(endpoint.Must(qp, create).Result().GetIoctls()).To(BeNumerically(">", 0))
	Expect(endpoint.Must(cq, &wire.Poll{Count: 1}).Result().GetIoctls()).To(BeZero())

	before := endpoint.Pinned()
	endpoint.Reserve(1 << 20)
	Expect(endpoint.Pinned() - before).To(BeEquivalentTo(1 << 20))
	slept := endpoint.Sleep(lab.Quiet()).Result()
	Expect(slept.GetEndNs() - slept.GetStartNs()).To(BeNumerically(">=", lab.Quiet()))
}

// slowFirmware has the device answer one command late.
func slowFirmware(lab *harness.Lab) {
	endpoint, delay := lab.Open(), 10*lab.Quiet()
	lab.SoftDevice().Refusing(&wire.Refusal{Name: "QUERY_RMP", DelayNs: int64(delay)}, func() {
		queried := endpoint.Must(createSRQ(endpoint), &wire.QuerySrq{}).Result()
		Expect(queried.GetEndNs() - queried.GetStartNs()).To(BeNumerically(">", delay*9/10))
	})
}

// segmentedSend needs an offload that our mlx5 lacks.
func segmentedSend(lab *harness.Lab) {
	const tso = 10
	endpoint := lab.Open()
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1})
	qp := endpoint.Create(&wire.CreateQp{Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
		Cap: &wire.QpCap{MaxSendWr: 1}})
	endpoint.MustAll(lab.Path(wire.QpType_RC).Connect(qp, qp)...)
	endpoint.Must(qp, &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: tso, Signaled: true}}})
	polled := endpoint.Must(cq, &wire.Poll{Count: 1, TimeoutNs: int64(lab.Patience())}).Result()
	Expect(polled.GetCompletions().GetEntries()).To(HaveExactElements(HaveField("Status", wire.Status_SUCCESS)))
}

// manyQPs asks for more than a shared machine allows.
func manyQPs(lab *harness.Lab) {
	endpoint := lab.Open()
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1})
	for range 5000 {
		endpoint.Create(&wire.CreateQp{Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 1}})
	}
}

// noOp is a fault that never fires.
type noOp struct{}

func (noOp) Name() string    { return "no-op" }
func (noOp) Summary() string { return "does nothing" }
func (noOp) Configure(*flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	return func(*harness.Lab) harness.Disturbance { return noOp{} }
}
func (noOp) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	return next(ops)
}
func (noOp) Pause()                        {}
func (noOp) Resume()                       {}
func (noOp) Stop() (uint64, time.Duration) { return 0, 0 }

func main() {
	os.Exit(cli.Main(cli.Program{
		Faults: append(faults.All(), noOp{}),
		Suites: []harness.Suite{{Name: "selftest", Rules: []harness.Rule{
			rule("NO-HARM", func(lab *harness.Lab) { createSRQ(lab.Open()) }),
			rule("KILL", crash(e2e.Kill)),
			rule("FREEZE", crash(e2e.Freeze)),
			rule("PANIC", crash(e2e.PanicKernel)),
			rule("FAKE-PANIC", crash(e2e.FakePanic)),
			rule("CRASH", crash(e2e.CrashInC)),
			rule("WARN", crash(e2e.Warn)),
			rule("WARN-AND-DIE", crash(e2e.WarnAndDie)),
			rule("FLOOD", crash(e2e.WarnAndFlood)),
			rule("LEAK-FD", crash(e2e.LeakDescriptor)),
			rule("LEAK-OBJECTS", crash(e2e.LeakObjects)),
			rule("HANG", deadlock),
			rule("SLOW-VERBS", slowVerbs),
			rule("EXTENSIONS", extensions),
			rule("NO-EXTENSION", func(lab *harness.Lab) {
				endpoint := lab.Open()
				endpoint.Try(endpoint.Context, &wire.QueryDca{})
			}),
			rule("FLAT-OUT", flatOut),
			rule("SLOW", slowFirmware),
			rule("SHOW-OPS", func(lab *harness.Lab) {
				for endpoint := lab.Open(); lab.Tracked("srq") < 40; {
					createSRQ(endpoint)
				}
				Fail("only a failure has its ops in the report")
			}),
			rule("UNMODELLED", segmentedSend),
			rule("ORPHAN", orphan),
			rule("HOLD", hold),
			rule("MANY-QPS", manyQPs),
			rule("MUCH-MEMORY", func(lab *harness.Lab) { lab.Open().Reserve(300 << 20) }),
			rule("FUTURE", fromTheFuture),
			rule("MISUSE", func(lab *harness.Lab) { lab.Open().Try(999, &wire.QuerySrq{}) }),
			rule("BUGGY-SPEC", func(*harness.Lab) { panic("a bug in the spec") }),
		}}},
	}))
}
