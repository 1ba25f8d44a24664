package sweep

import "github.com/rdmacheck/rdmacheck/harness/wire"

var ahVerbs = subject{
	creates:  []Verb{{Name: "create-ah", qp: qpKind{transport: wire.QpType_UD}, prepare: createAH}},
	destroys: []Verb{{Name: "destroy-ah", qp: qpKind{transport: wire.QpType_UD}, prepare: destroying((*fixture).ah)}},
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
