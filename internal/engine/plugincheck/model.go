package plugincheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// modelPart has the checks that need a device. Each gets a new machine.
var modelPart = part{"model", slices.Concat(
	[]check{{"service", "The model boots, and a batch can open its device and use what it creates.",
		checkModelService}},
	batchChecks,
	[]check{
		{"failed verb", "A verb that fails gives a result with its error, and the batch goes on.", checkFailedVerb},
		{"stop on failure", "If an op with stop_on_failure fails, the rest of its batch or task is not run.",
			checkStopOnFailure},
		{"blocked batch", "A batch that is still blocked at its limit gets ABORTED.", checkBlocked},
		{"count", "Count gives the live objects and the pinned pages.", checkCount},
		{"kill", "Kill frees all that a process holds.", checkKill},
		{"boot", "Boot replaces the machine, and the same seed gives the same results.", checkBoot},
		{"defects", "Boot takes each of the manifest's defects, and refuses any other with INVALID_ARGUMENT.",
			checkPlanting},
		{"device service", "SoftDevice shows the objects of the model's device.", checkDeviceService},
	},
)}

const (
	process = "contract"
	// These are the handles of populate, on a machine that has no others.
	contextHandle, pdHandle, mrHandle wire.Handle = 1, 2, 3
)

func (s *subject) model() wire.ModelClient { return wire.NewModelClient(s.plugin) }

func (s *subject) boot() {
	_, err := s.model().Boot(s.ctx, &wire.BootRequest{Seed: 1})
	s.require(err == nil, "the model did not boot: %w", err)
}

func (s *subject) executeWithin(limit time.Duration, ops ...*wire.Op) (*wire.Results, error) {
	batch := &wire.Batch{Ops: ops}
	return s.model().Execute(s.ctx, &wire.ProcessBatch{Process: process, Batch: batch, LimitNs: int64(limit)})
}

// populate leaves a PD that cannot be freed, since it has a memory region.
func (s *subject) populate() []*wire.Result {
	s.lastHandle = max(s.lastHandle, mrHandle)
	return s.must(
		wire.On(contextHandle, &wire.Open{}),
		wire.On(pdHandle, &wire.AllocPd{Context: contextHandle}),
		wire.On(mrHandle, &wire.RegMr{Pd: pdHandle, Length: 1}),
	)
}

func freeBusyPD() *wire.Op { return wire.On(pdHandle, &wire.Destroy{}) }

func checkModelService(s *subject) {
	s.require(s.populate()[0].GetDevice().GetName() != "", "open gave no device with a name")
}

func checkFailedVerb(s *subject) {
	s.populate()
	reply, err := s.execute(freeBusyPD(), sleep(0))
	s.require(err == nil, "the destroy of a busy PD failed the whole batch: %w", err)
	results := reply.GetResults()
	s.require(len(results) == 2, "the destroy of a busy PD and one more op gave %d results", len(results))
	s.require(results[0].Cause() != wire.Errno_OK, "the destroy of a busy PD gave no error")
}

func checkStopOnFailure(s *subject) {
	s.populate()
	ops, task := wire.StopOnFailure(sleep(0), freeBusyPD(), sleep(0)), s.newHandle()
	reply, err := s.execute(ops...)
	s.endOn(err)
	ran := len(reply.GetResults())
	s.require(ran == 2, "the second of 3 ops failed, and the batch gave %d results", ran)
	ran = len(s.must(wire.On(task, &wire.Start{Ops: ops}), await(task, false))[1].GetTask().GetResults())
	s.require(ran == 2, "the second of 3 ops failed, and the task gave %d results", ran)
}

func checkBlocked(s *subject) {
	_, err := s.executeWithin(time.Millisecond, sleep(time.Second))
	s.expectStatus(codes.Aborted, "a sleep of 1s under a limit of 1ms", err)
}

// holds requires so many PDs and regions, each of which pins a page.
func (s *subject) holds(when string, want int64) {
	counts, err := s.model().Count(s.ctx, &wire.CountRequest{})
	s.endOn(err)
	pds, mrs, pages := counts.GetObjects()["pd"], counts.GetObjects()["mr"], counts.GetPinnedPages()
	s.require(pds == want && mrs == want && pages == want,
		"%s it counts %d pd, %d mr and %d pinned pages, and not %d of each", when, pds, mrs, pages, want)
}

func checkCount(s *subject) {
	s.populate()
	s.holds("with one region in one PD,", 1)
}

func checkKill(s *subject) {
	s.populate()
	_, err := s.model().Kill(s.ctx, &wire.KillRequest{Process: process})
	s.endOn(err)
	s.holds("after the kill", 0)
}

func checkBoot(s *subject) {
	first := s.populate()
	s.boot()
	s.holds("after a second boot", 0)
	for i, second := range s.populate() {
		s.require(proto.Equal(first[i], second), "with one seed, an op gave {%v} and then {%v}", first[i], second)
	}
}

func checkPlanting(s *subject) {
	for _, defect := range s.GetDefects() {
		_, err := s.model().Boot(s.ctx, &wire.BootRequest{Defect: defect.GetName()})
		s.require(err == nil, "it did not boot with %s: %w", defect.GetName(), err)
	}
	_, err := s.model().Boot(s.ctx, &wire.BootRequest{Defect: "no such defect"})
	s.expectStatus(codes.InvalidArgument, "a defect that the manifest lacks", err)
}

func checkDeviceService(s *subject) {
	s.populate()
	state, err := wire.NewSoftDeviceClient(s.plugin).Inspect(s.ctx, &wire.InspectRequest{})
	s.endOn(err)
	kinds := lists.Map(state.GetObjects(), (*wire.DeviceObject).GetKind)
	s.require(slices.Contains(kinds, wire.DeviceObject_MR), "it shows no MR, though one is registered")
}

// poolTimeout is for specs that take well under a second, unless the pool deadlocks.
const poolTimeout = 20 * time.Second

// checkPool runs the pool's specs on the model, where only the plugin's own pool can fail them.
func (s *subject) checkPool(ctx context.Context, suite harness.Suite) (breach error) {
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	var r *report.Report
	j := &job.Job{OnReport: func(reports report.Run) { r = reports[0] }, Set: subjects.Set{
		Settings: &settings.Settings{Where: settings.Where{Targets: []string{settings.Model}}, Seed: new(uint64(1))},
		Context:  ctx, Progress: io.Discard, Binaries: []subjects.Plugin{{Path: s.path, Manifest: s.Manifest}},
	}}
	if err := run.Run(j, run.Options{Suites: []harness.Suite{suite}}); err != nil {
		return err
	}
	// One failure for each rule says enough.
	told := map[string]bool{}
	for _, result := range r.Results {
		if result.Verdict.Bad() && !told[result.Rule] {
			told[result.Rule] = true
			// After a panic, the stack follows an empty line.
			reason, _, _ := strings.Cut(result.Reason, "\n\n")
			breach = errors.Join(breach, fmt.Errorf("%s %s: %.300s", result.Rule, result.Name, reason))
		}
	}
	if ctx.Err() != nil {
		return errors.Join(breach,
			fmt.Errorf("the specs had not ended after %s, as if the pool were deadlocked", poolTimeout))
	} else if breach == nil && !r.Judged() {
		return note("not checked, since the model has no SRQs")
	}
	return breach
}
