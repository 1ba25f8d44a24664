package faults

import (
	"flag"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

type kind = wire.Disruption_Kind

// disrupter makes a fault a [harness.Disrupter].
type disrupter struct{}

func (disrupter) Disrupts() {}

// kindOption declares the option that keeps a fault to one of its kinds. What it returns gives those that are left and
// that the target can have, and ends the spec as unsupported if there is none.
func kindOption(flags *flag.FlagSet, all ...kind) func(*harness.Lab) []kind {
	const anyKind = "any"
	chosen := oneOf(append([]string{anyKind}, lists.Map(all, kind.Name)...)...)
	flags.Var(chosen, "kind", "only this one, of "+strings.Join(chosen.words[1:], ", "))
	return func(lab *harness.Lab) []kind {
		asked := lists.Keep(all, func(k kind) bool { return chosen.value == anyKind || chosen.value == k.Name() })
		possible := lists.Keep(asked, func(k kind) bool { return lab.WhyNot(k) == "" })
		if len(possible) == 0 {
			lab.Unsupported(lab.WhyNot(asked[0]))
		}
		return possible
	}
}

// A disruption has some kinds last while the spec runs, which must not notice them. Its blow spoils all objects. That
// comes when the spec's own checks are over and its objects are still there, or while a program holds some.
type disruption struct {
	lab   *harness.Lab
	began time.Time
	// lasting are under way.
	lasting []kind
	// blow may be NONE. atEnd plays it after a spec, and says how often something struck.
	blow  kind
	atEnd func() uint64
	fired uint64

	// isProgram says that empty batches have come. ticksLeft counts those, from when it holds more PDs than before.
	isProgram, hasStruck bool
	ticksLeft, idlePDs   int
}

func newDisruption(lab *harness.Lab, lasting []kind, blow kind, atEnd func() uint64) *disruption {
	d := &disruption{lab: lab, began: time.Now(), lasting: lasting, blow: blow, atEnd: atEnd,
		ticksLeft: 1 << lab.Rand().IntN(3)}
	d.start()
	return d
}

func (d *disruption) start() {
	for _, k := range d.lasting {
		d.lab.Disrupt(&wire.Disruption{Kind: k})
	}
}

func (d *disruption) end() {
	for _, k := range slices.Backward(d.lasting) {
		d.fired += d.lab.Recover(k)
	}
}

func (d *disruption) Intercept(ops []*wire.Op, next runner) []*wire.Result {
	// Another fault's own verbs would not survive a blow.
	if len(ops) == 0 && d.blow != wire.Disruption_NONE && !d.hasStruck && !d.lab.IsCrowded() {
		d.tick()
	}
	return next(ops)
}

func (d *disruption) tick() {
	pds := d.lab.Tracked("pd")
	if !d.isProgram {
		d.isProgram, d.idlePDs = true, pds
	} else if pds > d.idlePDs {
		d.ticksLeft--
	}
	if d.hasStruck = d.ticksLeft == 0; !d.hasStruck {
		return
	}
	blow := &wire.Disruption{Kind: d.blow}
	if d.blow == wire.Disruption_COMMAND_TIMEOUT {
		blow.At = &wire.Refusal{Action: wire.Command_CREATE}
	}
	d.lab.Disrupt(blow)
	d.fired++
}

// Pause leaves them on, since none changes what a spec counts.
func (*disruption) Pause()  {}
func (*disruption) Resume() {}

func (d *disruption) Stop() (uint64, time.Duration) {
	d.end()
	if d.isProgram && !d.hasStruck {
		d.lab.Unseen("the program did not hold a PD for long enough for " + d.blow.Name() + " to strike")
	}
	if d.atEnd != nil && !d.hasStruck {
		d.lab.MakeRoom()
		d.fired += d.atEnd()
	}
	return d.fired, time.Since(d.began)
}

// draw takes one of the kinds. Those that are rare come a quarter as often.
func draw(lab *harness.Lab, kinds []kind, rare ...kind) kind {
	const rarity = 4
	for {
		k := kinds[lab.Rand().IntN(len(kinds))]
		if !slices.Contains(rare, k) || lab.Rand().IntN(rarity) == 0 {
			return k
		}
	}
}
