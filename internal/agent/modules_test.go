package agent

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAModuleGetsItsParametersFromTheCommandLine(t *testing.T) {
	const cmdline = `quiet ib_core.a=1.5 ib-core.dyndbg="func x +p" ib_core_x.b=2 c=ib_core.d ib_core.e -- ib_core.f=3`
	NewWithT(t).Expect(bootParameters(cmdline, "ib_core")).To(HaveExactElements("a=1.5", `dyndbg="func x +p"`, "e"))
}
