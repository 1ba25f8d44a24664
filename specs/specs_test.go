package specs_test

import (
	"testing"

	_ "github.com/onsi/ginkgo/v2" // Without this import, the ginkgo CLI drops -p and the flags after --.

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/specs"
)

var runSpecs = cli.ForGinkgo(cli.Program{Suites: specs.All(), Faults: faults.All()}, "../plugins")

func TestSpecs(t *testing.T) {
	if testing.Short() {
		t.Skip("it is a whole run")
	}
	runSpecs(t)
}
