// Package harness is what the author of a spec or a fault imports.
//
// A [Suite] is a list of rules, and each [Rule] declares its Ginkgo specs as a
// function of a [Lab]. The same specs are then run once for each [Fault].
package harness

import (
	"fmt"

	"github.com/onsi/ginkgo/v2"
)

// A Suite is a named group of rules.
type Suite struct {
	// Name is what --suite takes.
	Name string
	// Summary heads the suite in the rule reference.
	Summary string
	// Needs lists the device features without which all its specs are unsupported.
	Needs []string
	// Responds says that the specs' own objects are those of a responder. With --peer, they are
	// then on the peer, and only what [Lab.Requester] makes is on the target.
	Responds bool
	// BothAPIs runs its specs a second time, with each QP and CQ made for ibv_wr_* and ibv_start_poll.
	BothAPIs bool
	// Disrupts says that its specs disrupt the device or its link themselves. They run only in the clean pass.
	Disrupts bool
	Rules    []Rule
}

// A Rule is one statement of how a driver must behave, with the specs that test it.
type Rule struct {
	// ID is a prefix and a number, such as "SRQ-7".
	ID string
	// Statement is shown with each failure.
	Statement string
	// Source says where the statement comes from.
	Source string
	// Needs lists the device features without which its specs are unsupported.
	Needs []string
	// LendsSRQs lets a fault attach QPs of its own to the SRQs that a spec creates.
	// They take no receives, and are gone before the spec destroys the SRQ.
	LendsSRQs bool
	// LendsDCAPools lets a fault attach QPs of its own to those of a spec's DCA pools
	// that have no maximum. They grow the pool, and keep it from ageing.
	LendsDCAPools bool
	// NoTraffic says that its specs neither send nor poll, and so run once although the suite has BothAPIs.
	NoTraffic bool
	// Specs declares Ginkgo specs. Each must carry [ByDriver], [ByDevice] or [ByReference].
	Specs func(*Lab)
}

// Who decides a spec's outcome. On an emulated device, only the first kind says
// anything about the vendor's code.
var (
	// ByDriver marks a spec that the driver and its library decide.
	ByDriver = ginkgo.Label("decided-by:driver")
	// ByDevice marks a spec that the device decides.
	ByDevice = ginkgo.Label("decided-by:device")
	// ByReference marks a spec that Go code in the plugin decides, such as its SRQ pool. On no
	// target does it say anything about the driver.
	ByReference = ginkgo.Label("decided-by:reference")
)

// In a suite with BothAPIs, these keep a spec to one.
var (
	OnlyClassic  = ginkgo.Label("only:classic")
	OnlyExtended = ginkgo.Label("only:extended")
)

// Needs marks a spec as unsupported on a device that does not advertise the features.
func Needs(features ...string) ginkgo.Labels {
	labels := ginkgo.Labels{}
	for _, feature := range features {
		labels = append(labels, "needs:"+feature)
	}
	return labels
}

// Without runs a spec on the device with the capability for a feature switched off.
// Where that cannot be done, the spec is skipped.
func Without(feature string) ginkgo.Labels { return ginkgo.Label("without:" + feature) }

// WithTables runs a spec on a driver that has been loaded for tables of this size, and
// so has kept nothing from other specs. Where that cannot be done, the spec is skipped.
func WithTables(entries uint32) ginkgo.Labels { return ginkgo.Label(fmt.Sprint("tables:", entries)) }
