package coverage

import (
	"regexp"
	"slices"
	"strings"
)

const errorLabel = `\w*(?:err|fail|bail|abort)\w*`

var (
	// fails matches a statement that gives an error, says that there is one, or goes to undo after one.
	fails = regexp.MustCompile(`(?:^return |= ?)(?:\(\w+\))?(?:-?E[A-Z0-9]{2,}\b|ERR_PTR|ERR_CAST|PTR_ERR)|` +
		`^return (?:-1|-?errno);|^errno =|^goto ` + errorLabel + `;|^\w*_(?:err|warn)(?:_\w+)?\(`)
	// testsFailure matches a condition that holds after something has failed.
	testsFailure = regexp.MustCompile(`^(?:\} else )?if \((?:(?:unlikely|WARN_ON\w*)\()?` +
		`(?:(?:err|error|ret|rc|res|rv)(?: < 0| != 0| == -E\w+)?\)|IS_ERR|\w*copy_(?:to|from)\w*\()|` +
		`^(?:\} else )?if \((?:unlikely\()?WARN`)
	testsNull = regexp.MustCompile(`^if \((?:unlikely\()?(?:!([\w.>-]+)|([\w.>-]+) == (?:NULL|MAP_FAILED))\)`)
	allocates = regexp.MustCompile(`([\w.>-]+) = .*(?:alloc|dup|create|get_\w*page|map)\w*\(`)

	branches     = regexp.MustCompile(`^(?:\} ?)?(?:if|else|case|default)\b`)
	leaves       = regexp.MustCompile(`^(?:return\b|goto (\w+);)`)
	namesAnError = regexp.MustCompile(`^` + errorLabel + `$`)
)

// FindErrorPaths sets ErrorLines, by the idioms of the source.
func (f *File) FindErrorPaths() {
	f.ErrorLines = []int{}
	for _, body := range NewOutline(f.Source) {
		for i, isError := range errorPaths(body) {
			for line := body[i].first; isError && line <= body[i].last; line++ {
				if _, hasCode := f.Counts[line]; hasCode {
					f.ErrorLines = append(f.ErrorLines, line)
				}
			}
		}
	}
}

// errorPaths says of each statement whether it runs only after something has gone wrong.
func errorPaths(body []statement) []bool {
	isError := make([]bool, len(body))
	for i, s := range body {
		if !branches.MatchString(s.text) {
			continue
		}
		end := i + 1
		for end < len(body) && body[end].depth > s.depth {
			end++
		}
		// What comes before a branch's last condition may as well lead to success.
		start := end
		for start > i+1 && body[start-1].depth == s.depth+1 && !strings.HasPrefix(body[start-1].text, "}") {
			start--
		}
		if followsFailure(body, i) {
			start = i + 1
		} else if !slices.ContainsFunc(body[start:end], func(s statement) bool { return fails.MatchString(s.text) }) {
			continue
		}
		for j := start; j < end; j++ {
			isError[j] = true
		}
	}
	markUnwinding(body, isError)
	return isError
}

func followsFailure(body []statement, i int) bool {
	if null := testsNull.FindStringSubmatch(body[i].text); null != nil && i > 0 {
		allocation := allocates.FindStringSubmatch(body[i-1].text)
		return allocation != nil && allocation[1] == null[1]+null[2]
	}
	return testsFailure.MatchString(body[i].text)
}

// markUnwinding marks what follows a label that only error paths lead to.
func markUnwinding(body []statement, isError []bool) {
	// usual says of a label whether a goto that is on no error path leads there.
	usual := map[string]bool{}
	unwinding, fallsThrough := false, true
	for i, s := range body {
		if name := label.FindStringSubmatch(s.text); name != nil && s.depth == 0 {
			fromAbove, isTarget := usual[name[1]]
			unwinding = (unwinding || !fallsThrough) && (namesAnError.MatchString(name[1]) || isTarget && !fromAbove)
		}
		exit := leaves.FindStringSubmatch(s.text)
		isError[i] = isError[i] || unwinding || exit != nil && fails.MatchString(s.text)
		if exit != nil && exit[1] != "" {
			usual[exit[1]] = usual[exit[1]] || !isError[i]
		}
		fallsThrough = exit == nil || s.depth > 1
	}
}
