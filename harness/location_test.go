package harness_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
)

// here names a check after its caller's line.
func here() string {
	_, file, line, _ := runtime.Caller(1)
	wanted = fmt.Sprint(filepath.Base(file), ":", line)
	return wanted
}

var wanted string

func fails(lab *harness.Lab, check string) { lab.Require(check, true).To(BeFalse()) }

func failsQuietly(lab *harness.Lab, check string) { lab.Quietly(func() { fails(lab, check) }) }

// failuresAreWanted lets the specs fail without failing the test.
type failuresAreWanted struct{}

func (failuresAreWanted) Fail() {}

func TestAFailureIsAtItsLineInTheSpec(t *testing.T) {
	slot, target := new(session.Slot), labtest.New(t, labtest.Config{})
	lab := (*harness.Lab)(slot)
	Describe("a failure", func() {
		BeforeEach(func() { slot.Begin(session.Config{Lab: target, Rand: rand.New(rand.NewPCG(1, 1))}) })
		local := func(check string) { failsQuietly(lab, check) }

		It("in the body", func() { lab.Require(here(), true).To(BeFalse()) })
		It("in a helper", func() { failsQuietly(lab, here()) })
		It("in a helper beside the spec", func() { local(here()) })
		It("in a literal in the body", func() {
			lab.Quietly(func() {
				fails(lab, here())
			})
		})
		It("of an op", func() {
			lab.Process().Create(&wire.CreateCq{Context: lab.Open().Context})
			lab.Process().Sleep(0)
			_, _ = here(), lab.Process().Pinned()
		})
		DescribeTable("in a table", func(int) {
			local(here())
		}, Entry("'s entry", 1))
		declareElsewhere("under a wrapper", func() { local(here()) })
		Describe("in a BeforeEach", func() {
			BeforeEach(func() { local(here()) })
			It("of the spec's file", func() {})
		})
		Describe("in a BeforeEach", func() {
			prepareElsewhere(lab)
			It("of another file", func() {})
		})
	})
	var got, want []string
	ReportAfterEach(func(spec SpecReport) {
		at := spec.Failure.Location
		got = append(got, fmt.Sprint(spec.FullText(), " at ", filepath.Base(at.FileName), ":", at.LineNumber))
		want = append(want, spec.FullText()+" at "+wanted)
	})
	RunSpecs(failuresAreWanted{}, "locations")
	NewWithT(t).Expect(got).To(And(HaveLen(9), Equal(want)))
}

//line elsewhere.go:1
func declareElsewhere(text string, body func()) {
	GinkgoHelper()
	It(text, func() { body() })
}

func prepareElsewhere(lab *harness.Lab) { BeforeEach(func() { elsewhere(lab, here()) }) }

func elsewhere(lab *harness.Lab, check string) { lab.Require(check, true).To(BeFalse()) }
