package sweep

import "github.com/rdmacheck/rdmacheck/harness/wire"

// A large region spans more than one page table, and more than one level of a driver's own.
const pageBytes, largeRegion = 4096, 2<<20 + 2*4096

var mrVerbs = subject{
	creates: []Verb{
		{Name: "reg-mr/small", prepare: regMR(pageBytes)},
		{Name: "reg-mr/large", prepare: regMR(largeRegion)},
	},
	destroys: []Verb{{Name: "dereg-mr", prepare: destroying((*fixture).mr)}},
}

func (f *fixture) mr() wire.Handle { return f.the(f.newMR()) }

func (f *fixture) newMR() *wire.RegMr {
	return &wire.RegMr{Pd: f.pd(), Length: f.mrBytes, Access: f.Device.WidestAccess()}
}

func regMR(bytes uint64) func(*fixture) call {
	return func(f *fixture) call {
		f.mrBytes = bytes
		reg := f.newMR()
		return call{op: f.making(reg), bad: []badArgument{
			{"remote write without local write", true, func() { reg.Access = uint32(wire.Access_REMOTE_WRITE) }},
		}}
	}
}
