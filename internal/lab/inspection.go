package lab

import (
	"cmp"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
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

// Err is for work that has no verdict: it is why the monitors have not seen all, or nil.
func (i Inspection) Err() error {
	if i.Broken == nil && len(i.Blind) > 0 {
		return errors.New(i.Blind[0].Reason)
	}
	return i.Broken
}

func gap(err error, cause *report.Finding) judge.Gap {
	return judge.Gap{Reason: err.Error(), Cause: cause, Taints: errors.As(err, new(monitor.DeviceError))}
}
