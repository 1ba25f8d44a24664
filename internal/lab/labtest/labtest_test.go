package labtest

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

func TestTheLabRunsOpsAndSeesALeak(t *testing.T) {
	g, l := NewWithT(t), New(t, Config{})
	g.Expect(l.Info().Device.Advertises(wire.FeatureSRQ)).To(BeTrue())
	g.Expect(l.Begin(1, nil)).To(Succeed())
	g.Expect(l.Execute(lab.Main, []*wire.Op{wire.On(1, &wire.Open{}), wire.On(2, &wire.AllocPd{Context: 1})})).
		To(HaveLen(2))
	g.Expect(l.Leaks().CheckObjects()).To(Succeed())
	g.Expect(l.Inspect(lab.InProcesses).Findings).To(HaveExactElements(HaveField("Title", "leak: pd")))
}

func TestEachSpecGetsThePlantedDefect(t *testing.T) {
	g, planted := NewWithT(t), 0
	l := New(t, Config{Plant: func(*model.Machine) { planted++ }})
	before := planted
	g.Expect(l.Begin(1, nil)).To(Succeed())
	g.Expect(planted).To(Equal(before + 1))
}
