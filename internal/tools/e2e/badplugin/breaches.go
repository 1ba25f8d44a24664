package main

import (
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

const misspeltRule = `version: 1
deviations:
  - {rule: srq7, check: bad_wr, observed: not set, function: acme_post, reason: It forgets.}
`

var breaches = map[string]func(*server){
	"none":          func(*server) {},
	"newer version": func(b *server) { b.version = 2 },
	"no manifest":   fails[*wire.DescribeRequest](codes.Unimplemented),

	"bad name":    func(b *server) { b.manifest.Name = "../Acme" },
	"no provider": func(b *server) { b.manifest.Provider = "" },
	"bad modules": func(b *server) {
		b.manifest.Modules = []*wire.Module{{Name: "a.ko"}, {Name: "a_b"}, {Name: "a-b"}}
	},
	"bad source":     func(b *server) { b.manifest.Source = &wire.ModuleSource{Folders: []string{"../acme"}} },
	"idle source":    func(b *server) { b.manifest.Modules, b.manifest.Source = nil, &wire.ModuleSource{} },
	"broken list":    func(b *server) { b.manifest.Known = "deviations: []" },
	"misspelt rule":  func(b *server) { b.manifest.Known = misspeltRule },
	"bad link type":  func(b *server) { b.manifest.LinkType = "soft acme" },
	"no emulator":    func(b *server) { b.manifest.Emulates = true },
	"absent defects": func(b *server) { b.manifest.Defects = []*wire.Defect{{Name: "leak"}, {Name: "leak"}} },
	"bad profile": func(b *server) {
		b.manifest.Profile = &wire.Profile{SrqDepth: wire.Rounding(9).Enum(), PostRecvWithSrq: wire.Errno_OK.Enum(),
			ShortReceive: &wire.Statuses{}}
	},

	"dies":     on(func(*wire.Batch, func() (any, error)) (any, error) { panic("out of luck") }),
	"freezes":  on(func(*wire.Batch, func() (any, error)) (any, error) { select {} }),
	"no model": fails[*wire.BootRequest](codes.Unimplemented),
	"drops results": on(func(_ any, proceed func() (any, error)) (any, error) {
		reply, err := proceed()
		// The first checks, which have one op or open a device, are to hold.
		if r, ok := reply.(*wire.Results); ok && len(r.GetResults()) > 1 && r.GetResults()[0].GetDevice() == nil {
			r.Results = r.GetResults()[1:]
		}
		return reply, err
	}),
	"no clock":       afterEachOp(func(r *wire.Result) { r.StartNs, r.EndNs = 0, 0 }),
	"clock restarts": afterEachOp(func(r *wire.Result) { r.StartNs, r.EndNs = 0, r.GetEndNs()-r.GetStartNs() }),
	"skips unknown ops": beforeEachOp(func(op *wire.Op) {
		if op.GetVerb() == nil {
			op.Reset()
			op.Verb = &wire.Op_Sleep{Sleep: &wire.Sleep{}}
		}
	}),
	"looks only at the top": beforeEachOp(func(op *wire.Op) {
		for _, inner := range op.GetStart().GetOps() {
			if sleep := inner.GetSleep(); sleep != nil {
				sleep.ProtoReflect().SetUnknown(nil)
			}
		}
	}),
	"forgives handles": beforeEachOp(func(op *wire.Op) {
		if destroy := op.GetDestroy(); destroy != nil {
			destroy.IfPresent = true
		}
	}),
	"counts no rounds": afterEachOp(func(r *wire.Result) {
		if task := r.GetTask(); task != nil {
			task.Rounds = 0
		}
	}),
	"never repeats": beforeEachOp(func(op *wire.Op) {
		if start := op.GetStart(); start != nil {
			start.Repeat = false
		}
		// The task has then ended for certain, however busy this machine is.
		if await := op.GetAwait(); await != nil {
			await.TimeoutNs = int64(time.Second)
		}
	}),
	"small batches":     func(b *server) { b.batchBytes = 4 << 20 },
	"ignores shortages": beforeEachOp(func(op *wire.Op) { op.Shortage = nil }),
	"always stops":      beforeEachOp(func(op *wire.Op) { op.StopOnFailure = true }),
	"never stops":       beforeEachOp(func(op *wire.Op) { op.StopOnFailure = false }),
	"tasks never stop": beforeEachOp(func(op *wire.Op) {
		for _, inner := range op.GetStart().GetOps() {
			inner.StopOnFailure = false
		}
	}),

	"hides hangs":   swapsStatus(codes.Aborted, codes.Internal),
	"counts no pin": after(func(counts *wire.Counts) { counts.PinnedPages = 0 }),
	"never kills":   on(func(*wire.KillRequest, func() (any, error)) (any, error) { return &wire.KillReply{}, nil }),
	"ignores the seed": on(func(request *wire.BootRequest, proceed func() (any, error)) (any, error) {
		boots++
		request.Seed = boots
		return proceed()
	}),
	"takes any defect": on(func(request *wire.BootRequest, proceed func() (any, error)) (any, error) {
		request.Defect = ""
		return proceed()
	}),
	"hides objects": after(func(state *wire.DeviceState) { state.Objects = nil }),
	"lax pool": func(b *server) {
		b.newPool = func(driver pool.SRQs) pool.Pool { return laxPool{pool.NewReference(driver)} }
	},
}

var boots uint64

// A laxPool says yes to any put.
type laxPool struct{ pool.Pool }

func (p laxPool) Put(srq wire.Handle) wire.Errno {
	p.Pool.Put(srq)
	return wire.Errno_OK
}
