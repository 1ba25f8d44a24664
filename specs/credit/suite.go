// Package credit says how end-to-end credits must behave, when they count messages
// and when they count packets.
package credit

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Suite returns the rules CREDIT-1 to CREDIT-20.
func Suite() harness.Suite {
	rules := []harness.Rule{
		creation, defaultMode, noCapability, onlyRC, otherFlags, states, withSRQ,
		delivery, independence, resumption, stalledTeardown, mismatch,
		advertised, noLimit, limitGrows, pastTheLimit, packetGrant, lossAndRepeats, smallSwitch,
	}
	// CREDIT-1 must also judge a driver that hides the feature.
	for i := range rules {
		rules[i].Needs = append([]string{wire.FeaturePacketCredits}, rules[i].Needs...)
	}
	return harness.Suite{
		Name: "credit",
		Summary: "End-to-end credits on a device that has the packet-based mode. CREDIT-1 to 8 judge the driver, and " +
			"9 to 13 the device through verbs. " +
			"CREDIT-14 to 20 read a packet trace, which only the software NIC gives. The wire form of packet credits " +
			"is not public, so 18 to 20 are our own reading.",
		Rules: append([]harness.Rule{capability}, rules...),
	}
}

const (
	rc = wire.QpType_RC

	rdmavt      = "InfiniBand Architecture 9.7.7.2, as the kernel's rdmavt has it"
	coverLetter = "the cover letter of the kernel patches, November 2018"
	transport   = "the transport"
	ourReading  = "assumed: nothing public describes it"
)
