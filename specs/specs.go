// Package specs lists rdmacheck's suites. They name no vendor, and ask the device
// for features.
package specs

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/specs/cm"
	"github.com/rdmacheck/rdmacheck/specs/cq"
	"github.com/rdmacheck/rdmacheck/specs/credit"
	"github.com/rdmacheck/rdmacheck/specs/ctxmem"
	"github.com/rdmacheck/rdmacheck/specs/dca"
	"github.com/rdmacheck/rdmacheck/specs/events"
	"github.com/rdmacheck/rdmacheck/specs/firmware"
	"github.com/rdmacheck/rdmacheck/specs/kernel"
	"github.com/rdmacheck/rdmacheck/specs/limits"
	"github.com/rdmacheck/rdmacheck/specs/link"
	"github.com/rdmacheck/rdmacheck/specs/memory"
	"github.com/rdmacheck/rdmacheck/specs/packets"
	"github.com/rdmacheck/rdmacheck/specs/peer"
	"github.com/rdmacheck/rdmacheck/specs/qp"
	"github.com/rdmacheck/rdmacheck/specs/reset"
	"github.com/rdmacheck/rdmacheck/specs/rings"
	"github.com/rdmacheck/rdmacheck/specs/send"
	"github.com/rdmacheck/rdmacheck/specs/srq"
	"github.com/rdmacheck/rdmacheck/specs/srqpool"
	"github.com/rdmacheck/rdmacheck/specs/storage"
)

// All returns the suites, in the order in which they run.
func All() []harness.Suite {
	return []harness.Suite{srq.Suite(), srqpool.Suite(), dca.Suite(), credit.Suite(), ctxmem.Suite(),
		send.Suite(), memory.Suite(), cq.Suite(), qp.Suite(), limits.Suite(), cm.Suite(), kernel.Suite(),
		storage.Suite(), events.Suite(), packets.Suite(), peer.Suite(), rings.Suite(), link.Suite(), firmware.Suite(),
		reset.Suite()}
}
