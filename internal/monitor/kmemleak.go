package monitor

import (
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A MemoryScan is what kmemleak has found in a lab's guests.
type MemoryScan struct {
	Leaks []Leak
	// Unload is what was seen as the driver was unloaded for the scan, and whatever kept it from being made.
	Unload judge.Observation
	// Unscanned are the inspections whose guest was lost before it could be scanned.
	Unscanned []Unscanned
}

// A Leak is one object.
type Leak struct {
	report.Finding
	// Inspection is the number of the first one after the allocation, or 0 if there was none.
	Inspection int
}

// Unscanned is an inspection that no scan has covered.
type Unscanned struct {
	Inspection int
	// LostIn is the inspection that ended the guest, and Cause the finding of it that did, if any.
	LostIn int
	Cause  *report.Finding
}

// UnscannedReason is that of the gap which it leaves.
const UnscannedReason = "the guest was lost before kmemleak could scan it"
