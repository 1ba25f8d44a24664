package sim

import "time"

const (
	// lead lets a message's whole round trip run at once, since a real timer is too coarse for it.
	lead = 200 * time.Microsecond
	// stride bounds one CatchUp, so that a long transfer does not hold up the caller.
	stride = 256
)

// Paced is a virtual [Clock] that keeps up with real time as well as it can, and
// never runs far ahead of it. Events keep their exact spacing on a busy machine too.
type Paced struct {
	World
	began time.Time
}

// NewPaced returns a clock that starts now.
func NewPaced() *Paced { return &Paced{began: time.Now()} }

// CatchUp runs what is due, and says how soon to call it again, if at all.
func (p *Paced) CatchUp() (wait time.Duration, again bool) {
	elapsed := time.Since(p.began)
	for range stride {
		if p.dueBy(elapsed + lead) {
			p.step()
			continue
		}
		p.now = max(p.now, elapsed)
		if len(p.events) == 0 {
			return 0, false
		}
		return p.events[0].due - elapsed - lead, true
	}
	return 0, true
}
