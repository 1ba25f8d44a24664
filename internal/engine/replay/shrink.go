package replay

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A Test plays a file. If that shows the finding, it returns the steps that took part.
type Test func(*replayfile.File) (played []*replayfile.Step, hit bool)

// Shrink returns a file from which no one step can be taken, or the best that it has when ctx ends.
// It tells better of each improvement.
func Shrink(ctx context.Context, file *replayfile.File, test Test, better func(*replayfile.File)) *replayfile.File {
	s := &shrinker{ctx: ctx, best: file, test: test, better: better}
	var before *replayfile.File
	for before != s.best && ctx.Err() == nil {
		before = s.best
		s.cut()
		s.flatten()
		s.mergeObjects()
		s.trimChains()
	}
	return s.best
}

type shrinker struct {
	ctx    context.Context
	best   *replayfile.File
	test   Test
	better func(*replayfile.File)
}

func (s *shrinker) try(candidate *replayfile.File) bool {
	if s.ctx.Err() != nil || proto.Equal(candidate, s.best) {
		return false
	}
	played, hit := s.test(candidate)
	// A step that is skipped may be kept for its side effects, so the same may come back.
	candidate = candidate.With(played)
	if !hit || proto.Equal(candidate, s.best) {
		return false
	}
	s.best = candidate
	s.better(s.best)
	return true
}

// cut takes out runs of steps, ever shorter ones. It starts at the end, on which nothing depends.
func (s *shrinker) cut() {
	for size := (len(s.best.GetSteps()) + 1) / 2; size > 0; size /= 2 {
		for end := len(s.best.GetSteps()); end > 0; end = min(end-size, len(s.best.GetSteps())) {
			s.try(s.best.With(slices.Delete(slices.Clone(s.best.GetSteps()), max(0, end-size), end)))
		}
	}
}

// edit tries the same change to every step.
func (s *shrinker) edit(change func(*replayfile.Step)) {
	candidate := proto.CloneOf(s.best)
	for _, step := range candidate.GetSteps() {
		change(step)
	}
	s.try(candidate)
}

// flatten does without threads, processes, payloads, vendors' features, mapped memory and the device's settings,
// where it can.
func (s *shrinker) flatten() {
	s.edit(func(step *replayfile.Step) { step.Thread = 0 })
	s.edit(func(step *replayfile.Step) { step.Process = lab.Main })
	s.edit(func(step *replayfile.Step) {
		if kill := step.GetKill(); kill != nil {
			kill.ByOomKiller = false
		}
	})
	s.edit(func(step *replayfile.Step) {
		if op := step.GetOp(); op != nil && !step.GetCause() {
			op.Shortage = nil
		}
	})
	s.edit(func(step *replayfile.Step) {
		for _, request := range step.GetOp().GetPostSend().GetRequests() {
			request.Gather, request.Remote = nil, nil
			if ops.OpcodeOf(request.GetOpcode()).Fetches() {
				request.Opcode = wire.Opcode_RDMA_WRITE
			}
		}
		for _, request := range step.GetOp().GetPostRecv().GetRequests() {
			request.Scatter = nil
		}
	})
	s.edit(func(step *replayfile.Step) {
		if open := step.GetOp().GetOpen(); open != nil {
			open.Dca = nil
		}
		if create := step.GetOp().GetCreateQp(); create != nil {
			create.Dca, create.PacketCredits, create.OtherFlag = false, false, wire.CreateQp_NONE
		}
	})
	s.edit(func(step *replayfile.Step) {
		if register := step.GetOp().GetRegMr(); register != nil {
			register.Memory, register.Offset = 0, 0
		}
	})
	plain := s.best.With(s.best.GetSteps())
	plain.Settings = nil
	s.try(plain)
}

// mergeObjects has one object do the work of a later one of its kind.
func (s *shrinker) mergeObjects() {
	var creates []*wire.Op
	for _, step := range s.best.GetSteps() {
		if step.GetOp().Creates() {
			creates = append(creates, step.GetOp())
		}
	}
	for i, later := range slices.Backward(creates) {
		kind := ops.Of(later).GetMakes()
		first := slices.IndexFunc(creates[:i], func(op *wire.Op) bool { return ops.Of(op).GetMakes() == kind })
		if first < 0 {
			continue
		}
		candidate := proto.CloneOf(s.best)
		candidate.Steps = slices.DeleteFunc(candidate.Steps, func(step *replayfile.Step) bool {
			return step.GetOp().Creates() && step.GetOp().GetHandle() == later.GetHandle()
		})
		for _, step := range candidate.GetSteps() {
			ops.Rename(step.GetOp(), func(handle wire.Handle) wire.Handle {
				if handle == later.GetHandle() {
					return creates[first].GetHandle()
				}
				return handle
			})
		}
		s.try(candidate)
	}
}

// trimChains halves each chain of requests for as long as it can.
func (s *shrinker) trimChains() {
	for i := 0; i < len(s.best.GetSteps()); i++ {
		for _, keepsFirst := range []bool{false, true} {
			for trimmed := true; trimmed && i < len(s.best.GetSteps()); {
				candidate := proto.CloneOf(s.best)
				if post := candidate.GetSteps()[i].GetOp().GetPostSend(); post != nil {
					post.Requests = half(post.GetRequests(), keepsFirst)
				}
				if post := candidate.GetSteps()[i].GetOp().GetPostRecv(); post != nil {
					post.Requests = half(post.GetRequests(), keepsFirst)
				}
				trimmed = s.try(candidate)
			}
		}
	}
}

func half[T any](chain []T, first bool) []T {
	if first {
		return chain[:(len(chain)+1)/2]
	}
	return chain[len(chain)/2:]
}
