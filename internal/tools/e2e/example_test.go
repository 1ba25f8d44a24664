package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

// If go asks for `go mod tidy` here, run that in the example: rdmacheck's requirements have changed.
func TestTheExampleRunsItsOwnSpecAndFaultOnTheModel(t *testing.T) {
	parallel(t)
	const example = root + "/examples/siw"
	built := t.TempDir()
	goIn(t, example, "1", "build", "-ldflags=-s", "-o", built, ".").exits(0)
	goIn(t, example, "0", "build", "-ldflags=-s", "-o", built, "./cmd/...").exits(0)

	command(t, built+"/rdmacheck-siw", "plugin", "check", "siw").exits(0)
	run := command(t, built+"/rdmacheck-siw", "run", "--plugin", "siw", "--suite", "srq,siw", "--fault", "none",
		"--api", "classic", "--fault", "stag-churn:regions=2").exits(0)
	r := run.report()
	run.Expect(r.verdicts()).To(HaveKeyWithValue("SIW-1 flushes each receive once, in order [none]", "pass"))
	run.Expect(r.verdicts()).To(HaveKeyWithValue("SIW-1 flushes each receive once, in order [stag-churn]", "pass"))
	run.Expect(len(r.with("pass"))).To(BeNumerically(">=", 2*40))
	run.Expect(r.Faults).
		To(HaveExactElements(And(HaveField("Name", "stag-churn"), HaveField("Fired", BeNumerically(">", 0)))))
}
