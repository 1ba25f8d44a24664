package lab

import (
	"errors"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A DriverError says that the lab works, and the driver gives it no device that does. A finding comes with it.
type DriverError struct{ error }

func (e DriverError) Unwrap() error { return e.error }

// settingsOfMachine are the errors that a real machine's permissions and limits can be behind.
var settingsOfMachine = []wire.Errno{wire.Errno_EPERM, wire.Errno_EACCES, wire.Errno_ENOENT, wire.Errno_ENODEV,
	wire.Errno_ENOMEM, wire.Errno_EAGAIN}

// blameRefusal leaves a finding if err is one.
func (f *findings) blameRefusal(err error, detail string) error {
	refused, isRefusal := errors.AsType[target.Refusal](err)
	if !isRefusal {
		return err
	}
	f.noteEnding(report.NewFinding(report.ProbeFinding, "the device is unusable: "+refused.Error(), "", detail))
	return DriverError{err}
}

// blameOpen is for a device that could not be opened, or take a first page.
func (l *Real) blameOpen(err error, stderr string) error {
	_, inGuest := l.site.(guests)
	if refused, isRefusal := errors.AsType[target.Refusal](err); !isRefusal ||
		(!inGuest && slices.Contains(settingsOfMachine, refused.Cause)) {
		return err
	}
	_, _ = l.observe(nil, false) // Inspect tells if the log cannot be read.
	return l.findings.blameRefusal(err, stderr+withLog(l.log.String()))
}

// blameBoot leaves findings if it was the driver that kept a guest from getting its device.
func (l *Real) blameBoot(err error) error {
	failed, isDrivers := errors.AsType[*target.ProbeError](err)
	if !isDrivers {
		return err
	}
	l.log.WriteString(failed.KernelLog)
	l.readLog()
	l.findings.noteViolations(failed.Device)
	l.noteNoDevice(failed.Error())
	return DriverError{err}
}

func (l *Real) noteNoDevice(why string) {
	l.findings.noteEnding(report.NewFinding(report.ProbeFinding, "the driver does not probe", "",
		why+withLog(l.log.String())))
}

func withLog(log string) string {
	const lines = 60
	return "\nthe kernel's log ends:\n" + launch.LastLines(log, lines)
}
