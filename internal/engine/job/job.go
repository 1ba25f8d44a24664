// Package job has what a command does around its own work: it takes --out, saves the reports on the way, reviews the
// known lists, and publishes.
package job

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
)

// A Job is one command's labs, and what becomes of their reports.
type Job struct {
	subjects.Set
	// Version is that of rdmacheck, and Name that of the command. Command is how the user started it.
	Version, Name string
	Command       []string
	// Rules are those that results may cite.
	Rules []report.Rule
	// Selection has whatever decides the work besides the settings. It must agree between the parts of a run.
	Selection map[string]string
	// OnResult is told of each result as it comes, and of how many will come. OnStatus is told how the work stands.
	OnResult func(stack report.Stack, result report.Result, total int)
	OnStatus func(string)
	// OnReport is called in one process, when all has ended.
	OnReport func(report.Run)

	// folder is nil in a process that writes no files.
	folder       *outdir.Folder
	began, saved time.Time
	saveTook     time.Duration
}

// TakeOut makes this process the one that writes to --out, if there is one. What is moved aside is said to progress.
func (j *Job) TakeOut(progress io.Writer) error {
	if j.Out == "" {
		return nil
	}
	j.folder = outdir.New(j.Out, progress)
	j.folder.Covers = j.WantsCoverage()
	return usage.Wrap("--out: ", j.folder.Clear())
}

// Close ends the labs, and lets the next command into --out.
func (j *Job) Close() {
	j.Set.Close()
	if j.folder != nil {
		j.folder.Release()
	}
}

// Start comes before any work. It chooses the subjects, unless that is done, claims their folders and builds their
// guests. After an error there is no report.
func (j *Job) Start() (err error) {
	if j.Subjects == nil {
		err = j.Choose()
	}
	if err == nil && j.folder != nil {
		err = usage.Wrap("--out: ", j.folder.Claim(j.reports().Dirs(j.Out)))
	}
	if err == nil {
		err = j.Prepare()
	}
	j.began = time.Now()
	return err
}

func (j *Job) reports() report.Run {
	return lists.Map(j.Subjects, func(s *subjects.Subject) *report.Report { return s.Report })
}

// SaveDue reports whether the interval has passed since the last save. It keeps saving to a twentieth of the time.
func (j *Job) SaveDue(interval time.Duration) bool {
	return j.folder != nil && time.Since(j.saved) >= max(interval, 20*j.saveTook)
}

// Save writes the reports of a run that has not ended, and each file says so.
func (j *Job) Save() {
	if j.folder == nil {
		return
	}
	j.saved = time.Now()
	run := j.stamp()
	for _, r := range run {
		defer func(was bool) { r.Interrupted = was }(r.Interrupted)
		r.Interrupted = true
	}
	if err := page.Save(j.folder, run); err != nil {
		j.Say("The report could not be rewritten, and the last whole one stays: %s", report.FirstLine(err.Error()))
	}
	j.saveTook = time.Since(j.saved)
}

// Publish finishes the reports, and writes them. nothing is the error for a run with no verdict.
func (j *Job) Publish(nothing string) {
	for _, s := range j.Subjects {
		s.NoteUnchecked()
		covered, err := s.TakeCoverage()
		if s.Report.Coverage = s.Report.Coverage.Add(covered); err != nil {
			s.Report.Errors = append(s.Report.Errors, err.Error())
		}
	}
	run := j.stamp()
	run.SharePatch()
	if j.Shard == nil {
		run.DemandProof(nothing)
	}
	for _, r := range run {
		r.RateHits()
	}
	if j.folder != nil {
		page.Publish(j.folder, run)
	}
	j.OnReport(run)
}

// stamp says in each report what made it, what its rules state, and with which other parts it belongs.
func (j *Job) stamp() report.Run {
	run := j.reports()
	for _, r := range run {
		r.Version, r.Command = j.Version, j.Name
		r.Started, r.Seconds = j.began.UTC().Truncate(time.Second), time.Since(j.began).Seconds()
		r.CiteRules(j.Rules)
		if r.Shard != nil {
			r.Shard.Stacks, r.Shard.Selection = lists.Map(run, (*report.Report).Name), j.selection()
		}
	}
	return run
}

func (j *Job) selection() map[string]string {
	var entries []string
	// Where the files were may differ between machines.
	for _, s := range j.Subjects {
		for _, d := range s.Known.Deviations {
			d.Origin = ""
			entries = append(entries, fmt.Sprintf("%#v", d))
		}
		for _, f := range s.Known.Findings {
			f.Origin = ""
			entries = append(entries, fmt.Sprintf("%#v", f))
		}
	}
	selection := map[string]string{"--defect": j.Defect, "--repeat": fmt.Sprint(j.Repeat),
		"known lists": Digest(entries), "machines": strings.Join(j.MachineWords(), " ")}
	if j.NeedsGuest() {
		selection["guest"] = strings.Join(j.GuestWords(), " ")
	}
	if j.GuestOptions.Cover {
		selection["coverage"] = fmt.Sprintf("--cover --changed=%s --require-covered=%t", j.Changed, j.RequireCovered)
	}
	maps.Copy(selection, j.Selection)
	return selection
}

// Digest stands for a set of items in a selection.
func Digest(items []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(items))))
	return fmt.Sprintf("%d, digest %.8x", len(items), sum)
}

// Rerun is the command that runs what the flags select again, as it ran here.
func (j *Job) Rerun(s *subjects.Subject, flags ...string) string {
	where := []string{"--plugin", s.Flag, "--target", s.Report.Target}
	return shellquote.Join(slices.Concat(j.Command, where, flags, j.Words(s.Report.Target))...)
}

// RerunCase is [Job.Rerun] for a program.
func (j *Job) RerunCase(s *subjects.Subject, c workload.Case, flags ...string) string {
	own, last := c.Words()
	return strings.TrimSpace(j.Rerun(s, append(own, flags...)...) + " " + shellquote.Join(last...))
}

// ReplayCommand reruns the finding at an index of the report, also once a later command has moved its file. It is
// empty if no file is written.
func (j *Job) ReplayCommand(s *subjects.Subject, index int) string {
	if j.folder == nil {
		return ""
	}
	words := []string{j.Command[0], "replay", filepath.Join(j.reports().Dir(j.Out, s.Report), report.ReplayName(index))}
	if s.Flag != s.Report.Plugin {
		words = append(words, "--plugin", s.Flag)
	}
	return shellquote.Join(slices.Concat(words, j.ReplayWords(s.Report.Target), []string{"--of", j.folder.Name})...)
}
