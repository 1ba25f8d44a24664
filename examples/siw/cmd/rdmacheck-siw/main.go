// Command rdmacheck-siw is rdmacheck with one more suite and one more fault.
package main

import (
	"os"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/specs"
)

func main() {
	os.Exit(cli.Main(cli.Program{Suites: append(specs.All(), suite), Faults: append(faults.All(), stagChurn{})}))
}
