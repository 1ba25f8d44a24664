package sweep

import "github.com/rdmacheck/rdmacheck/harness/wire"

var windowVerbs = subject{
	uses: []Verb{
		{Name: "alloc-mw/type-1", needs: wire.FeatureWindows, lacks: lacksWindows,
			prepare: creating((*fixture).allocMW)},
		{Name: "alloc-mw/type-2", needs: wire.FeatureWindowsType2, lacks: lacksWindows,
			prepare: creating(func(f *fixture) wire.Verb { return &wire.AllocMw{Pd: f.pd(), Type2: true} })},
		{Name: "bind-mw", needs: wire.FeatureWindows, lacks: lacksWindows, prepare: func(f *fixture) call {
			return call{op: f.binding(), use: f.expectBind}
		}},
	},
	destroys: []Verb{{Name: "dealloc-mw", needs: wire.FeatureWindows, lacks: lacksWindows,
		prepare: func(f *fixture) call {
			f.must(f.binding())
			f.expectBind()
			return call{op: wire.On(f.the(f.allocMW()), &wire.Destroy{})}
		}}},
}

var lacksWindows = lacksOp("alloc_mw")

func (f *fixture) allocMW() wire.Verb { return &wire.AllocMw{Pd: f.pd()} }

// binding returns the op that binds a window of type 1 to a region of its own.
func (f *fixture) binding() *wire.Op {
	f.sendMessage()
	region := f.newHandle()
	f.must(wire.On(region, &wire.RegMr{Pd: f.pd(), Length: pageBytes,
		Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_MW_BIND)}))
	return wire.On(f.the(f.allocMW()), &wire.BindMw{Qp: f.qp(), Request: &wire.SendRequest{Signaled: true,
		Remote: &wire.Span{Mr: region, Length: pageBytes}, WindowAccess: uint32(wire.Access_REMOTE_WRITE)}})
}

func (f *fixture) expectBind() {
	f.expect(f.polling(1), "a bind does not succeed", func(r *wire.Result) bool {
		entries := r.GetCompletions().GetEntries()
		return len(entries) == 1 && entries[0].GetStatus() == wire.Status_SUCCESS
	})
}
