package cover

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// A Diff is how the C files of a tree differ from a revision.
type Diff struct {
	Since string
	files []changedFile
}

type changedFile struct {
	path string
	// untracked says that all of it is new, and that git does not know it.
	untracked bool
	// added are the numbers of the lines that are new, and removedAfter of those below which some have only gone.
	added, removedAfter []int
}

// ErrNoRevision is in the error for a tree that is no checkout, or lacks the revision.
var ErrNoRevision = errors.New("no such revision")

// mostChanges keeps the report in proportion. So many lines are no patch.
const mostChanges = 10_000

// ReadDiff takes what the tree has changed since it forked from the revision, committed or not.
func ReadDiff(ctx context.Context, tree, revision string) (*Diff, error) {
	git := func(arguments ...string) (string, error) {
		output, err := tool.Git(ctx, tree, arguments...)
		return strings.TrimSuffix(string(output), "\n"), err
	}
	base, err := git("rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return nil, ErrNoRevision
	}
	// A shallow clone has no common ancestor.
	if fork, err := git("merge-base", base, "HEAD"); err == nil {
		base = fork
	}
	text, err := git("diff", "--unified=0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv",
		"--no-prefix", "--find-renames", "--diff-filter=d", base, "--", "*.c", "*.h")
	untracked, unlisted := git("ls-files", "-z", "--others", "--exclude-standard", "--", "*.c", "*.h")
	if err := errors.Join(err, unlisted); err != nil {
		return nil, err
	}
	diff := &Diff{Since: revision}
	if diff.files, err = parseDiff(text); err != nil {
		return nil, fmt.Errorf("since %s, %w", revision, err)
	}
	for name := range strings.FieldsFuncSeq(untracked, func(r rune) bool { return r == 0 }) {
		diff.files = append(diff.files, changedFile{path: name, untracked: true})
	}
	return diff, nil
}

// LastChange names the revision before what was last done to a tree, or is empty if that is no checkout.
func LastChange(ctx context.Context, tree string) (revision string) {
	for _, candidate := range []string{"HEAD", "HEAD~1"} {
		if diff, err := ReadDiff(ctx, tree, candidate); err == nil {
			if revision = candidate; len(diff.files) > 0 {
				break
			}
		}
	}
	return revision
}

var hunkHeading = regexp.MustCompile(`^@@ -\d+(?:,\d+)? \+(\d{1,9})(?:,(\d{1,9}))? @@`)

func parseDiff(text string) (files []changedFile, err error) {
	inHeader, changes := false, 0
	for line := range strings.Lines(text) {
		name, namesFile := strings.CutPrefix(strings.TrimRight(line, "\t\n"), "+++ ")
		switch hunk := hunkHeading.FindStringSubmatch(line); {
		case strings.HasPrefix(line, "diff --git "):
			inHeader = true
		case inHeader && namesFile:
			// git quotes an odd name as C does.
			if unquoted, err := strconv.Unquote(name); err == nil {
				name = unquoted
			}
			inHeader, files = false, append(files, changedFile{path: name})
		case hunk != nil && len(files) > 0:
			file, count := &files[len(files)-1], 1
			first, _ := strconv.Atoi(hunk[1])
			if hunk[2] != "" {
				count, _ = strconv.Atoi(hunk[2])
			}
			if changes += max(count, 1); changes > mostChanges {
				return nil, fmt.Errorf("more than %d lines of C have changed; give a later revision", mostChanges)
			}
			if count == 0 {
				file.removedAfter = append(file.removedAfter, first)
			}
			for i := range count {
				file.added = append(file.added, first+i)
			}
		}
	}
	return files, nil
}

// changes gives the lines of the file that stand for them, in order. Blank ones are left out.
func (f changedFile) changes(source string) (changes []coverage.Change) {
	lines := append([]string{""}, strings.Split(source, "\n")...)
	isBlank := func(line int) bool { return strings.TrimSpace(lines[line]) == "" }
	depth := func(line int) int { return len(lines[line]) - len(strings.TrimLeft(lines[line], "\t")) }
	var beside []int
	for _, above := range f.removedAfter {
		above, below := min(above, len(lines)-1), above+1
		for above > 0 && isBlank(above) {
			above--
		}
		for below < len(lines) && isBlank(below) {
			below++
		}
		// What has gone was in the inner one's block.
		if below < len(lines) && depth(below) >= depth(above) {
			beside = append(beside, below)
		} else {
			beside = append(beside, above)
		}
	}
	for line := range lines {
		added := f.untracked || slices.Contains(f.added, line)
		if !isBlank(line) && (added || slices.Contains(beside, line)) {
			changes = append(changes, coverage.Change{Path: f.path, Line: line, Text: strings.TrimSpace(lines[line]),
				BesideRemoval: !added})
		}
	}
	return changes
}
