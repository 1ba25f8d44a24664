package harness

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/onsi/gomega/format"
	"github.com/onsi/gomega/types"

	"github.com/rdmacheck/rdmacheck/internal/engine/session"
)

// A Check is a named assertion. A known list excuses it by its rule, its name and
// the observed value as fmt prints it, so keep both the same from run to run.
type Check struct {
	session    *session.Session
	kind, name string
	observed   any
}

// Require starts a check that binds every driver: documented behaviour, basic
// transport behaviour, or plain safety.
func (l *Lab) Require(name string, observed any) Check {
	return Check{l.session(), session.Required, name, observed}
}

// Vendor starts a check of behaviour that no document promises, such as an errno.
func (l *Lab) Vendor(name string, observed any) Check {
	return Check{l.session(), "vendor", name, observed}
}

// Assumed starts a check of our own reading, where nothing is public. It skips the
// spec on any device but one that is built on the software NIC.
func (l *Lab) Assumed(name string, observed any) Check {
	l.SoftDevice()
	return Check{l.session(), "assumed", name, observed}
}

// To fails the spec unless the value matches. If a known list excuses the value,
// it returns false and the spec goes on.
func (c Check) To(matcher types.GomegaMatcher) bool {
	held, err := matcher.Match(c.observed)
	if err != nil {
		c.session.BreakOn(fmt.Errorf("check %q is wrongly written: %w", c.name, err))
	}
	if held {
		c.session.Held(c.kind, c.name)
	} else {
		c.session.Violated(c.kind, c.name, c.expectation(matcher), fmt.Sprint(c.observed))
	}
	return held
}

var gomegaTypeNote = regexp.MustCompile(`<[\w.*\[\]]+( \|[^>]*)?>: `)

// expectation takes "to equal 15" out of the matcher's own message.
func (c Check) expectation(matcher types.GomegaMatcher) string {
	message := strings.TrimPrefix(matcher.FailureMessage(c.observed), "Expected\n"+format.Object(c.observed, 1))
	return strings.Join(strings.Fields(gomegaTypeNote.ReplaceAllString(message, "")), " ")
}
