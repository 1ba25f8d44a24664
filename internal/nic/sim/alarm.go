package sim

import "time"

// An Alarm is a timer that is cheap to push back, as each ACK does to a retry
// timer: it keeps one callback on the clock, and renews that if it comes early.
type Alarm struct {
	Clock Clock
	Ring  func()

	set bool
	due time.Duration
	// wake is when the callback that counts will come, or 0 if none will.
	wake time.Duration
}

// Set makes the alarm ring after a delay above 0, in place of any earlier setting.
func (a *Alarm) Set(delay time.Duration) {
	a.set, a.due = true, a.Clock.Now()+delay
	if a.wake == 0 || a.due < a.wake {
		a.schedule()
	}
}

// Stop keeps the alarm from ringing.
func (a *Alarm) Stop() { a.set = false }

// IsSet reports whether the alarm will ring.
func (a *Alarm) IsSet() bool { return a.set }

func (a *Alarm) schedule() {
	wake := a.due
	a.wake = wake
	a.Clock.After(wake-a.Clock.Now(), func() {
		if a.wake != wake {
			return
		}
		a.wake = 0
		switch {
		case !a.set:
		case a.Clock.Now() < a.due:
			a.schedule()
		default:
			a.set = false
			a.Ring()
		}
	})
}
