package lab

import (
	"cmp"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// An Inspection is what the monitors saw during a spec.
type Inspection struct {
	Findings  []report.Finding
	KernelLog string
	// Broken says why the lab could not finish looking.
	Broken error
	// Blind has each monitor that could not look, although the lab went on.
	Blind []judge.Gap
	// Number counts the lab's inspections.
	Number int
	// Replaced says that the guest has gone, and the next spec gets a new one.
	Replaced bool

	// ended is the finding that made a call into the lab fail, and lost the one behind Broken.
	// stall explains a call that has missed its deadline.
	ended, lost, stall *report.Finding
}

// Observation is for the judge. failure is that of the call into the lab that ended the work, or nil.
func (i Inspection) Observation(failure error) judge.Observation {
	o := judge.Observation{Findings: i.Findings}
	if i.Broken != nil {
		o.Gaps = append(o.Gaps, gap(i.Broken, i.lost))
	}
	if status.Code(failure) == codes.DeadlineExceeded {
		i.ended = cmp.Or(i.ended, i.stall)
	}
	if failure != nil {
		o.Gaps = append(o.Gaps, gap(failure, i.ended))
	}
	o.Gaps = append(o.Gaps, i.Blind...)
	return o
}

// Trouble is for work that has no verdict: it is why the monitors have not seen all, or nil.
func (i Inspection) Trouble() error {
	if i.Broken == nil && len(i.Blind) > 0 {
		return errors.New(i.Blind[0].Reason)
	}
	return i.Broken
}

func gap(err error, cause *report.Finding) judge.Gap {
	return judge.Gap{Reason: err.Error(), Cause: cause, Taints: errors.As(err, new(DeviceError))}
}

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
