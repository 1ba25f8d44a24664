package plugincheck

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// verbsPart is the service that a target's real driver is reached through.
var verbsPart = part{"verbs", slices.Concat(
	[]check{{"service", "Plugin.Execute runs a batch.", checkVerbsService}},
	batchChecks,
	[]check{{"shortage", "A shortage that the plugin cannot cause gets UNIMPLEMENTED.", checkShortage}},
)}

// batchChecks hold for the real verbs and for the model, and need no device.
var batchChecks = []check{
	{"results", "There is one result for each op that was run.", checkResults},
	{"timestamps", "Ops run in order, and each result has the clock before and after its op.", checkTimestamps},
	{"unknown op", "An op that the plugin does not know gets UNIMPLEMENTED.", checkUnknownOp},
	{"unknown field", "A field that the plugin does not know gets UNIMPLEMENTED, however deep it lies.",
		checkUnknownField},
	{"handles", "A batch that misuses a handle gets INVALID_ARGUMENT.", checkHandles},
	{"task", "A task runs its ops once. Await gives their results, and frees the handle.", checkTask},
	{"repeating task", "A repeating task runs beside later batches until it is stopped, and for at least one round.",
		checkRepeatingTask},
	{"large batch", "A batch may be larger than gRPC's default limit of 4 MiB.", checkLargeBatch},
}

func sleep(d time.Duration) *wire.Op { return wire.On(0, &wire.Sleep{Ns: int64(d)}) }

func await(task wire.Handle, stop bool) *wire.Op {
	return wire.On(task, &wire.Await{TimeoutNs: int64(checkTimeout / 2), Stop: stop})
}

// destroyNothing is the one op that reaches the libibverbs binding, and no device.
func destroyNothing(s *subject) *wire.Op {
	return wire.On(s.newHandle(), &wire.Destroy{IfPresent: true})
}

func checkVerbsService(s *subject) {
	defer func() {
		if status.Code(s.outcome) == codes.Unimplemented {
			s.outcome = note("it runs on the model only, as a build without cgo does; " +
				"for a real driver, build it with CGO_ENABLED=1")
		}
	}()
	s.must(destroyNothing(s))
}

func checkResults(s *subject) { s.must(sleep(0), destroyNothing(s), sleep(0)) }

func checkTimestamps(s *subject) {
	naps := []time.Duration{3 * time.Millisecond, time.Millisecond}
	results := s.must(sleep(naps[0]), sleep(naps[1]))
	for i, result := range results {
		took := time.Duration(result.GetEndNs() - result.GetStartNs())
		s.require(took >= naps[i], "a sleep of %s took %s", naps[i], took)
	}
	overlap := time.Duration(results[0].GetEndNs() - results[1].GetStartNs())
	s.require(overlap <= 0, "the second op began %s before the first ended", overlap)
}

// withFutureField adds a field that no version of the contract will have.
func withFutureField[M proto.Message](m M) M {
	tag := protowire.AppendTag(nil, protowire.MaxValidNumber, protowire.BytesType)
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(tag, nil))
	return m
}

func checkUnknownOp(s *subject) {
	s.refuses(codes.Unimplemented, "an op of a newer contract", withFutureField(&wire.Op{Handle: s.newHandle()}))
}

func checkUnknownField(s *subject) {
	newer, task := wire.On(0, withFutureField(&wire.Sleep{})), s.newHandle()
	s.refuses(codes.Unimplemented, "a sleep with a field of a newer contract", newer)
	start := wire.On(task, &wire.Start{Ops: []*wire.Op{newer}})
	s.refuses(codes.Unimplemented, "a task with such a sleep", start, await(task, false))
}

func checkHandles(s *subject) {
	start, free, twice := &wire.Start{Ops: []*wire.Op{sleep(0)}}, s.newHandle, s.newHandle()
	s.refuses(codes.InvalidArgument, "a destroy of no object", wire.On(free(), &wire.Destroy{}))
	s.refuses(codes.InvalidArgument, "a PD on no context", wire.On(free(), &wire.AllocPd{Context: free()}))
	s.refuses(codes.InvalidArgument, "an await of no task", await(free(), false))
	s.refuses(codes.InvalidArgument, "a task under handle 0", wire.On(0, start))
	s.refuses(codes.InvalidArgument, "a second task under one handle", wire.On(twice, start), wire.On(twice, start))
}

func checkTask(s *subject) {
	task, ops := s.newHandle(), []*wire.Op{sleep(0), sleep(0)}
	ended := s.must(wire.On(task, &wire.Start{Ops: ops}), await(task, false))[1].GetTask()
	s.require(ended.GetDone() && ended.GetRounds() == 1 && len(ended.GetResults()) == len(ops),
		"a task of %d ops gave %s", len(ops), describeTask(ended))
	s.refuses(codes.InvalidArgument, "a second await of a task that has ended", await(task, false))
}

func checkRepeatingTask(s *subject) {
	task := s.newHandle()
	start := &wire.Start{Ops: []*wire.Op{sleep(0)}, Repeat: true, IntervalNs: int64(time.Millisecond)}
	results := s.must(wire.On(task, start), wire.On(task, &wire.Await{TimeoutNs: int64(5 * time.Millisecond)}))
	s.require(!results[1].GetTask().GetDone(), "it ended before it was stopped")
	ended := s.must(await(task, true))[0].GetTask()
	s.require(ended.GetDone() && ended.GetRounds() > 0, "after a stop it gave %s", describeTask(ended))
}

func describeTask(t *wire.Task) string {
	return fmt.Sprintf("done: %t, rounds: %d, results: %d", t.GetDone(), t.GetRounds(), len(t.GetResults()))
}

// checkLargeBatch leaves to another check what becomes of the handle, which names no QP.
func checkLargeBatch(s *subject) {
	large := &wire.ModifyQp{Address: &wire.Address{Gid: make([]byte, 5<<20)}}
	_, err := s.execute(wire.On(s.newHandle(), large))
	s.require(err == nil || status.Code(err) == codes.InvalidArgument, "a batch of 5 MiB was not read: %w", err)
}

// checkShortage takes the one that only the device service can cause.
func checkShortage(s *subject) {
	op := destroyNothing(s)
	op.Shortage = &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{}}}
	s.refuses(codes.Unimplemented, "a shortage of a device's command", op)
}
