package kernellog

import (
	"regexp"
	"strconv"
	"strings"
)

// maxPause is the longest silence within one incident, in seconds. It is
// generous because a busy host can stop an emulated CPU in mid-report.
const maxPause = 5

type line struct {
	number  int
	seconds float64
	stream  string // who printed it, if the kernel says
	prefix  string // timestamp and caller id, as printed
	text    string
	cut     bool // the log ends within it
}

const callerPattern = `\[ *([TC]\d+)\]`

var (
	// Not anchored: a program may have left an unfinished line on the console.
	timePrefix   = regexp.MustCompile(`\[ *(\d+\.\d{6})\](?: ?` + callerPattern + `)? ?`)
	callerPrefix = regexp.MustCompile(`^` + callerPattern + ` ?`)

	// /dev/kmsg escapes the newlines and tabs within a message.
	unescape = strings.NewReplacer(`\x0a`, "\n", `\x09`, "\t", "\r", "")
)

// splitLines gives a line without a prefix the time and stream of the one before.
func splitLines(log string) (lines []line) {
	var l line
	for text := range strings.Lines(unescape.Replace(log)) {
		l.number++
		l.prefix, l.text, l.cut = "", strings.TrimSuffix(text, "\n"), !strings.HasSuffix(text, "\n")
		if m := timePrefix.FindStringSubmatch(l.text); m != nil {
			l.seconds, _ = strconv.ParseFloat(m[1], 64) // can only overflow
			l.prefix, l.stream = m[0], streamOf(m[2])
		} else if m := callerPrefix.FindStringSubmatch(l.text); m != nil {
			l.prefix, l.stream = m[0], streamOf(m[1])
		}
		_, l.text, _ = strings.Cut(l.text, l.prefix)
		lines = append(lines, l)
	}
	return lines
}

// streamOf makes one stream of all interrupt context, because a stall report spans CPUs.
func streamOf(caller string) string {
	if strings.HasPrefix(caller, "C") {
		return "interrupt"
	}
	return caller
}

// splitStreams untangles what different tasks printed at the same time.
func splitStreams(lines []line) map[string][]line {
	streams := map[string][]line{}
	for _, l := range lines {
		streams[l.stream] = append(streams[l.stream], l)
	}
	return streams
}

func (l line) comesSoonAfter(earlier line) bool {
	return l.seconds-earlier.seconds <= maxPause
}

func joinLines(lines []line) string {
	var b strings.Builder
	for _, l := range lines {
		b.WriteString(l.prefix + l.text + "\n")
	}
	return b.String()
}
