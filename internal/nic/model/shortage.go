package model

import (
	"fmt"
	"path"
	"runtime"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

func (s stack) Withhold(shortage *wire.Shortage) (executor.Restore, error) {
	s.shortage, s.injected, s.points = proto.CloneOf(shortage), false, nil
	return func(result *wire.Result) error {
		result.Struck, result.Points, s.shortage = s.injected, s.points, nil
		return nil
	}, nil
}

// Malloc stands for one allocation in the library, and reports whether it succeeds.
func (p *Process) Malloc() bool {
	left, short := p.shortage.GetOf().(*wire.Shortage_Mallocs)
	return !short || p.pass(wire.Point_MALLOC, &left.Mallocs)
}

// InKernel stands for one allocation or user copy in the kernel, and reports whether it succeeds.
func (p *Process) InKernel(kind wire.Point_Kind) bool {
	left, short := p.shortage.GetOf().(*wire.Shortage_KernelOperations)
	return !short || p.pass(kind, &left.KernelOperations)
}

func (p *Process) pass(kind wire.Point_Kind, left *uint32) bool {
	if p.shortage.GetTrace() {
		p.points = append(p.points, &wire.Point{Kind: kind, Stack: callers()})
	}
	if *left == 0 {
		p.shortage, p.injected = nil, true // Only one fails.
		return false
	}
	*left--
	return true
}

// callers gives the stack from the caller of Malloc or InKernel to the verb's dispatch.
func callers() (stack []string) {
	const ownFrames, dispatch = 4, "/ops/dispatch.go"
	addresses := make([]uintptr, 32)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(ownFrames, addresses)])
	for frame, more := frames.Next(); more && !strings.HasSuffix(frame.File, dispatch); frame, more = frames.Next() {
		stack = append(stack, fmt.Sprintf("%s+%d [model]", path.Ext(frame.Function)[1:], frame.Line))
	}
	return stack
}

// charge asks the rdma cgroup for one more object.
func (p *Process) charge() bool {
	left, short := p.shortage.GetOf().(*wire.Shortage_Objects)
	if !short {
		return true
	}
	if left.Objects == 0 {
		return false
	}
	left.Objects--
	return true
}

// Pin locks memory, unless that would pass RLIMIT_MEMLOCK.
func (p *Process) Pin(bytes uint64) bool {
	if limit, short := p.shortage.GetOf().(*wire.Shortage_LockableBytes); short && bytes > 0 &&
		p.Pinned+bytes > limit.LockableBytes {
		return false
	}
	p.Pinned, p.PinnedBytes = p.Pinned+bytes, p.PinnedBytes+int64(bytes)
	return true
}

// Unpin undoes Pin.
func (p *Process) Unpin(bytes uint64) {
	p.Pinned, p.PinnedBytes = p.Pinned-bytes, p.PinnedBytes-int64(bytes)
}
