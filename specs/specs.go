// Package specs lists rdmacheck's suites. They name no vendor, and ask the device
// for features.
package specs

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/specs/credit"
	"github.com/rdmacheck/rdmacheck/specs/ctxmem"
	"github.com/rdmacheck/rdmacheck/specs/dca"
	"github.com/rdmacheck/rdmacheck/specs/srq"
	"github.com/rdmacheck/rdmacheck/specs/srqpool"
)

// All returns the suites, in the order in which they run.
func All() []harness.Suite {
	return []harness.Suite{srq.Suite(), srqpool.Suite(), dca.Suite(), credit.Suite(), ctxmem.Suite()}
}
