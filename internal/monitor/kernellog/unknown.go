package kernellog

import (
	"regexp"
	"strings"
	"unicode"
)

// maxUnknown bounds the characters of a problem that is in the kernel's own words.
const maxUnknown = 100

var (
	// A subsystem's or driver's notices begin with its name, and so do not match.
	alarm = opens(`(?:\[ )?(?:BUG|WARNING):`)

	// notice matches the warnings of Linux 6.1 to 7.3 that are about the machine, its settings
	// or the kernel's unwinder, and not about a bug in whatever was running.
	notice = regexp.MustCompile(`^WARNING: (?:` + strings.Join([]string{
		`.*(?:[Mm]itigation|data leaks possible|retbleed=|BIOS bug|is (?:being )?deprecated|has been deprecated)`,
		`CPU does not support |kernel not compiled with |polling idle and HT |bogus zero IO-APIC `,
		`x1-x3 nonzero |'bootconfig' found `,
		`Flushing system-wide workqueues |workqueue cpumask: `,
		`timekeeping: |(?:Over|Under)flow in clocksource `,
		`kernel stack (?:frame pointer|regs) at |stack recursion on |stack going in the wrong direction`,
		`can't (?:access|dereference) (?:iret )?registers |missing \w+ value at |missing regs for base reg `,
		`unknown (?:[SB]P base reg|\.orc_unwind) |(?:WARNING: )?(?:bad lookup |.* \.orc_unwind table)`,
	}, "|") + `)`)

	taskName = regexp.MustCompile(`\S+(?:/\d+\b|\[\d+\])\S*|\b([Cc]omm[:=] ?|(?:process|task) )\S+`)
	// Any number, with its unit, and the one that ends a name such as eth0.
	numeral = regexp.MustCompile(`-?\b(?:[a-fA-F]*\d\w*|[a-f]{8,}\b)|\d+\b|\(_*ptrval_*\)`)
)

// parseUnknownHeading takes a line that no form matches, and that the kernel yet calls a bug or a warning.
func parseUnknownHeading(text string) (heading, bool) {
	if !alarm.MatchString(text) || notice.MatchString(text) || leadIn.MatchString(text) {
		return heading{}, false
	}
	message := symbol.ReplaceAllString(strings.TrimPrefix(strings.TrimSuffix(text, " ]"), "[ "), "$1")
	message = taskName.ReplaceAllString(message, "${1}N")
	message = numeral.ReplaceAllString(message, "N")
	words := strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	problem := []rune(strings.Join(words, " "))
	return heading{kindUnknown, strings.TrimRight(string(problem[:min(len(problem), maxUnknown)]), " .:!"), text}, true
}
