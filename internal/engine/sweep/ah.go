package sweep

import (
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var ahVerbs = subject{
	creates:  []Verb{{Name: "create-ah", qp: udQP, prepare: createAH}},
	destroys: []Verb{{Name: "destroy-ah", qp: udQP, prepare: destroying((*fixture).ah)}},
}

var udQP = qpKind{transport: wire.QpType_UD}

var groupVerbs = subject{
	uses: []Verb{{Name: "attach-mcast", qp: udQP, needs: wire.FeatureMulticast, prepare: func(f *fixture) call {
		attach := f.attach()
		// rxe keeps a group's address on its interface for good, so a machine's first attach would have a point more.
		first := f.newHandle()
		f.must(wire.On(first, proto.CloneOf(attach)))
		f.must(wire.On(first, &wire.Destroy{}))
		return call{op: f.making(attach), bad: []badArgument{
			{"the address of a port", true, func() { attach.Group = f.Device.GetAddress() }}}}
	}}},
	destroys: []Verb{{Name: "detach-mcast", qp: udQP, needs: wire.FeatureMulticast,
		prepare: destroying(func(f *fixture) wire.Handle { return f.the(f.attach()) })}},
}

func (f *fixture) attach() *wire.AttachMulticast {
	f.sendMessage()
	return &wire.AttachMulticast{Qp: f.qp(), Group: ops.Group(f.Device, 1)}
}

func (f *fixture) ah() wire.Handle { return f.the(f.newAH()) }

func (f *fixture) newAH() *wire.CreateAh {
	return &wire.CreateAh{Pd: f.pd(), Address: f.Device.GetAddress()}
}

func createAH(f *fixture) call {
	create := f.newAH()
	return call{op: f.making(create), bad: []badArgument{unresolvable(&create.Address)}}
}

// unresolvable is an address that no port has, and for which nothing is sent.
func unresolvable(address **wire.Address) badArgument {
	return badArgument{"an address that does not resolve", false, func() {
		*address = &wire.Address{Gid: make([]byte, 16)}
	}}
}
