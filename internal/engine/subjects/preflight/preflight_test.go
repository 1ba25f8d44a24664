package preflight

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// onModel is as much of a lab as an exchange needs.
type onModel struct {
	lab.Lab
	machine *model.Machine
}

func (onModel) Info() lab.Info { return lab.Info{Slowdown: 1} }

func (m onModel) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	return m.machine.Execute(process, &wire.Batch{Ops: ops}, time.Minute)
}

// newEnds gives a machine whose device has UD, and RC only if asked.
func newEnds(t *testing.T, hasRC bool, processes ...string) (machine *model.Machine, ends []*end) {
	machine = model.NewMachine(model.Config{Personality: model.Generic()})
	t.Cleanup(machine.Halt)
	device := &wire.Device{Mtu: 4096, Address: machine.Describe().GetAddress()}
	if !hasRC {
		device.Lacks = map[string]string{wire.FeatureRC: "it refuses an RC QP"}
		machine.BeforeVerb(func(c *model.Call) *wire.Result {
			if c.Op.GetCreateQp().GetType() == wire.QpType_RC {
				return model.Null(wire.Errno_EOPNOTSUPP)
			}
			return nil
		})
	}
	for _, process := range processes {
		ends = append(ends, &end{process: process, machine: process, device: device})
	}
	return machine, ends
}

func TestADevicePassesWithTheTransportThatItHas(t *testing.T) {
	g := NewWithT(t)
	for _, hasRC := range []bool{true, false} {
		for _, processes := range [][]string{{"a"}, {"a", "b"}} {
			machine, ends := newEnds(t, hasRC, processes...)
			g.Expect(exchange(onModel{machine: machine}, ends)).To(Succeed())
			g.Expect(machine.Counts().GetObjects()).To(HaveEach(BeZero()))
		}
	}
}

func TestALinkThatLosesPacketsFailsOnEachTransport(t *testing.T) {
	for _, hasRC := range []bool{true, false} {
		machine, ends := newEnds(t, hasRC, "a", "b")
		machine.Deliver = func(*wire.Packet) {}
		NewWithT(t).Expect(exchange(onModel{machine: machine}, ends)).
			To(MatchError(HavePrefix("a message of 1 bytes from a to b got no answer")))
	}
}
