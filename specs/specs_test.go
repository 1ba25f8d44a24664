package specs_test

import (
	"testing"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/specs"
)

var runSpecs = cli.ForGinkgo(cli.Program{Suites: specs.All(), Faults: faults.All()}, "../plugins")

func TestSpecs(t *testing.T) { runSpecs(t) }
