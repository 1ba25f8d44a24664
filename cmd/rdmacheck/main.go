// Command rdmacheck checks a Linux RDMA driver's conformance.
package main

import (
	"os"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/specs"
)

func main() {
	os.Exit(cli.Main(cli.Program{Suites: specs.All(), Faults: faults.All()}))
}
