package faults

import (
	"flag"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A rig is one spec under one fault, on the model. It is also that spec's lab, to see each op.
type rig struct {
	*WithT
	lab.Lab
	spec    *harness.Lab
	session *session.Session
	// sent has the ops of each process, and killed the processes that were ended, with how.
	sent   map[string][]*wire.Op
	killed []string
	// spoil, if set, may change a result.
	spoil func(*wire.Op, *wire.Result)
}

func newRig(t *testing.T) *rig {
	return &rig{WithT: NewWithT(t), Lab: labtest.New(t, labtest.Config{})}
}

func configure(fault harness.Fault, options ...string) (func(*harness.Lab) harness.Disturbance, error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	start := fault.Configure(flags)
	if err := flags.Parse(options); err != nil {
		return nil, err
	}
	return start, nil
}

// begin starts a spec that lends its objects, or not.
func (r *rig) begin(seed uint64, lends bool, fault harness.Fault, options ...string) {
	start, err := configure(fault, options...)
	r.Expect(err).NotTo(HaveOccurred())
	slot := &session.Slot{}
	r.spec, r.sent, r.killed = (*harness.Lab)(slot), map[string][]*wire.Op{}, nil
	r.session = slot.Begin(session.Config{Lab: r, Rand: rand.New(rand.NewPCG(seed, 0)),
		LendsSRQs: lends, LendsDCAPools: lends})
	r.session.Start(nil)
	r.session.Disturb(fault.Name(), false, start(r.spec))
}

// end requires that nothing is left, and returns how often the fault fired.
func (r *rig) end() uint64 {
	r.session.TearDown()
	r.Expect(r.session.Inspect().Findings).To(BeEmpty())
	return r.session.Outcome().Faults[0].Fired
}

// failsCheck requires that the body ends the spec with this check.
func (r *rig) failsCheck(name string, body func()) {
	r.Expect(body).To(Panic())
	r.Expect(r.session.Outcome().Checks).To(ContainElement(And(HaveField("Name", name),
		HaveField("Verdict", report.Fail))))
}

func (r *rig) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	r.sent[process] = append(r.sent[process], batch...)
	results, err := r.Lab.Execute(process, batch)
	for i := 0; r.spoil != nil && i < len(results); i++ {
		r.spoil(batch[i], results[i])
	}
	return results, err
}

func (r *rig) Faults() lab.Faults {
	faults, inner := r.Lab.Faults(), r.Lab.Faults()
	faults.Kill = func(process string) func() {
		r.killed = append(r.killed, "SIGKILL")
		return inner.Kill(process)
	}
	faults.OOMKill = func(process string) error {
		r.killed = append(r.killed, "OOM")
		return inner.OOMKill(process)
	}
	return faults
}

// tasks lists those that a process has started.
func (r *rig) tasks(process string) (starts []*wire.Start) {
	for _, op := range r.sent[process] {
		if op.GetStart() != nil {
			starts = append(starts, op.GetStart())
		}
	}
	return starts
}

func TestABadOptionIsRefusedWithWhatItTakes(t *testing.T) {
	for option, want := range map[string]string{
		"-rate=-1":      "from 0 to 1000000",
		"-rate=1000001": "from 0 to 1000000",
		"-rate=fast":    "give a whole number",
		"-workers=0":    "from 1 to 64",
		"-workers=65":   "from 1 to 64",
		"-mix=some":     "choose from full, plain",
	} {
		NewWithT(t).Expect(configure(qpChurn{}, option)).Error().To(MatchError(ContainSubstring(want)), option)
	}
	NewWithT(t).Expect(configure(memoryPressure{}, "-mode=")).Error().To(MatchError(HaveSuffix("from refuse, oom")))
}

func TestEachFaultFiresOnTheSmallestSpecAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	var names []string
	for _, fault := range All() {
		r.Expect(slices.Contains(names, fault.Name()) || fault.Summary() == "").To(BeFalse())
		names = append(names, fault.Name())
		// A model has no driver to disrupt.
		if _, disrupts := fault.(harness.Disrupter); disrupts {
			continue
		}
		for seed := range uint64(8) {
			r.begin(seed, false, fault)
			r.spec.Open()
			r.Expect(r.end()).To(BeNumerically(">", 0), "%s, seed %d", fault.Name(), seed)
		}
	}
}
