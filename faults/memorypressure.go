package faults

import (
	"flag"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const refuseMode, oomMode = "refuse", "oom"

type memoryPressure struct{}

func (memoryPressure) Name() string { return "memory-pressure" }

func (memoryPressure) Summary() string {
	return "keeps the target close to reclaim, and has each create and registration refused before it is granted"
}

func (memoryPressure) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	mode := oneOf(refuseMode, oomMode)
	flags.Var(mode, "mode", "refuse, or oom to have the OOM killer end a busy process beside each spec instead")
	return func(lab *harness.Lab) harness.Disturbance {
		lab.KeepNearReclaim()
		if mode.value == oomMode {
			return startOOM(lab)
		}
		return &pressure{lab: lab, scratch: lab.Process().NewHandle(), began: time.Now()}
	}
}

// pressure tries each create during a shortage first. The spec's own op is then
// the retry, and the leak monitor sees whatever the refusal left.
type pressure struct {
	lab *harness.Lab
	// scratch names the object of an attempt that the driver granted all the same.
	scratch   wire.Handle
	attempted bool
	fired     uint64
	// hasTasks says that other threads of the spec may be giving the device commands.
	hasTasks bool
	began    time.Time
}

func (p *pressure) Intercept(ops []*wire.Op, next runner) []*wire.Result {
	if len(ops) == 0 {
		p.fired++ // A program has no create that we could refuse, and has run so much longer near reclaim.
	}
	var batch []*wire.Op
	positions, preceded := make([]int, len(ops)), make([]bool, len(ops))
	for i, op := range ops {
		p.hasTasks = p.hasTasks || op.GetStart() != nil
		if attempt := p.attemptAt(op); attempt != nil {
			batch = append(batch, attempt, wire.On(p.scratch, &wire.Destroy{IfPresent: true}))
			preceded[i] = true
		}
		positions[i], batch = len(batch), append(batch, op)
	}
	all := next(batch)

	var results []*wire.Result
	for i, at := range positions {
		if at >= len(all) {
			break
		}
		if preceded[i] {
			p.judge(batch[at-2], all[at-2], all[at-1], all[at])
		}
		results = append(results, all[at])
	}
	return results
}

// attemptAt returns nil for an op that is left alone, such as Open: no limit can be set before the device is known.
func (p *pressure) attemptAt(op *wire.Op) *wire.Op {
	if !op.Creates() || op.GetOpen() != nil || op.GetShortage() != nil {
		return nil
	}
	random := p.lab.Rand()
	var shortages []*wire.Shortage
	admit := func(shortage *wire.Shortage) bool {
		admitted := p.lab.Admits(op, shortage)
		if admitted {
			shortages = append(shortages, shortage)
		}
		return admitted
	}
	admit(&wire.Shortage{Of: &wire.Shortage_Objects{}})
	mallocs := admit(&wire.Shortage{Of: &wire.Shortage_Mallocs{}})
	// A verb may never reach a later malloc, so a spec that is run alone would not
	// be sure of a refusal if its first attempt could draw one of these.
	if p.attempted {
		if mallocs {
			admit(&wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: 1 + random.Uint32N(2)}})
		}
		operations := &wire.Shortage_KernelOperations{}
		if admit(&wire.Shortage{Of: operations}) {
			// Most creates pass from 10 to 40 points. A short reach makes sure of the short ones.
			operations.KernelOperations = random.Uint32N(4 << random.IntN(4))
		}
		if !p.hasTasks {
			admit(&wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{Action: wire.Command_CREATE}}})
		}
	}
	p.attempted = true
	inKernel := p.lab.Device().Advertises(wire.FeatureKernelVerbs)
	if region := op.GetRegMr(); region != nil && region.GetAccess()&uint32(wire.Access_ON_DEMAND) == 0 && !inKernel {
		half := &wire.Shortage_LockableBytes{LockableBytes: region.GetLength() / 2}
		shortages = append(shortages, &wire.Shortage{Of: half})
	}
	if len(shortages) == 0 && inKernel {
		p.fired++ // No limit binds the kernel's own objects, so this one is only made near reclaim.
	}
	if len(shortages) == 0 {
		return nil
	}
	return &wire.Op{Handle: p.scratch, Verb: op.GetVerb(), Shortage: shortages[random.IntN(len(shortages))]}
}

func (p *pressure) judge(attempt *wire.Op, outcome, cleanup, retry *wire.Result) {
	verb := attempt.Name()
	p.lab.Require("what was granted during a shortage can be destroyed", cleanup.Failed()).To(BeFalse())
	if attempt.GetShortage().GetLockableBytes() > 0 {
		p.lab.Require(verb+" beyond RLIMIT_MEMLOCK is refused", outcome.Failed()).To(BeTrue())
	}
	// If the retry failed too, the cause may be the spec's own arguments.
	if outcome.Failed() && !retry.Failed() {
		p.lab.Require(verb+" sets an error when it is refused", outcome.Cause()).To(Not(Equal(wire.Errno_OK)))
		p.fired++
	}
}

// Pause has nothing to stop: the shortages last one op each.
func (*pressure) Pause()  {}
func (*pressure) Resume() {}

func (p *pressure) Stop() (uint64, time.Duration) { return p.fired, time.Since(p.began) }

// startOOM has the OOM killer end a busy process as the spec runs. After the spec, the monitors see whatever the
// kernel is left with.
func startOOM(lab *harness.Lab) harness.Disturbance {
	process := lab.Helper("oom")
	disturbance := endEarly(lab, func() uint64 {
		process.KillByOOM()
		return 1
	})
	makeBusy(lab, process)
	return disturbance
}

const (
	// busyDepth makes a send queue longer than a page.
	busyDepth = 128
	busyBytes = 8 << 10
)

// makeBusy gives a process pinned memory, queues, and work in flight that never ends.
func makeBusy(lab *harness.Lab, process *harness.Process) {
	var pool *wire.DcaPool
	if lab.Device().Advertises(wire.FeatureDCA) {
		// With so small a unit, the pool grows by chunks of several.
		pool = &wire.DcaPool{UnitBytes: new(lab.Device().GetPageBytes())}
	}
	endpoint := process.OpenWithPool(pool)
	// The spec may have switched a feature off.
	dca := pool != nil && endpoint.Advertises(wire.FeatureDCA)
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: cqEntries})
	source, target := endpoint.Buffer(busyBytes), endpoint.Buffer(busyBytes)
	// Each QP is its own peer, so that nothing can reach a QP of the spec's.
	loop := func(srq wire.Handle) wire.Handle {
		qp := endpoint.Create(&wire.CreateQp{
			Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq, Srq: srq, Dca: dca,
			Cap: &wire.QpCap{MaxSendWr: busyDepth, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1},
		})
		endpoint.MustAll(lab.Path(wire.QpType_RC).Connect(qp, qp)...)
		return qp
	}
	post := func(opcode wire.Opcode) *wire.PostSend {
		request := &wire.SendRequest{Opcode: opcode, Gather: []*wire.Span{source}, Remote: target, Signaled: true}
		return &wire.PostSend{Requests: []*wire.SendRequest{request}}
	}

	// This send finds no receive, and is retried for ever.
	endpoint.Must(loop(0), post(wire.Opcode_SEND))

	var srq wire.Handle
	if endpoint.Advertises(wire.FeatureSRQ) {
		srq = endpoint.Create(&wire.CreateSrq{Pd: endpoint.PD, Attr: &wire.SrqAttr{MaxWr: 1, MaxSge: 1}})
		endpoint.Must(srq, &wire.PostRecv{Requests: []*wire.RecvRequest{{Scatter: []*wire.Span{target}}}})
	}
	// Writes take no receive, so that one stays posted.
	writes := wire.StopOnFailure(wire.On(loop(srq), post(wire.Opcode_RDMA_WRITE)),
		wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(lab.Patience())}))
	first := endpoint.MustAll(writes...)
	endpoint.Create(&wire.Start{Ops: writes, Repeat: true, IntervalNs: int64(lab.Quiet())})
	// Nobody will see the task's results, so this is the proof that the process has work.
	lab.Require("the first completions of the busy process", first.Result().GetCompletions().GetEntries()).
		To(HaveExactElements(HaveField("Status", wire.Status_SUCCESS)))
}
