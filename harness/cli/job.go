package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

// jobCommand gives a command the shared flags, and has it do its work as a job. The flags that it has so far are its
// own, and must agree between the parts of a run.
func jobCommand(command *cobra.Command, s *settings.Settings, work func(*job.Job) error) *cobra.Command {
	var own []*pflag.Flag
	command.Flags().VisitAll(func(flag *pflag.Flag) { own = append(own, flag) })
	s.Out = "out"
	s.AddFlags(command.Flags())
	s.AddGDBFlag(command.Flags())
	command.RunE = func(*cobra.Command, []string) error {
		return runJob(command, s, func(j *job.Job) error {
			j.Selection = map[string]string{}
			for _, flag := range own {
				j.Selection["--"+flag.Name] = flag.Value.String()
			}
			return work(j)
		})
	}
	return command
}

// runJob has work done by a job that prints its progress and summary, and returns the exit status.
func runJob(command *cobra.Command, s *settings.Settings, work func(*job.Job) error) error {
	return runJobWith(command, s, os.Stdout, work)
}

func runJobWith(command *cobra.Command, s *settings.Settings, printsTo *os.File, work func(*job.Job) error) error {
	outliveReaders()
	if err := checkKeep(s); err != nil {
		return err
	}
	progress := &progress{ctx: command.Context(), file: printsTo, logged: time.Now()}
	status := exitStatus(report.ExitLabBroken)
	j := &job.Job{
		Set:     subjects.Set{Settings: s, Context: command.Context(), Progress: progress},
		Version: buildVersion(), Name: command.Name(), Command: []string{os.Args[0], command.Name()},
		OnResult: progress.show, OnStatus: progress.status,
		OnReport: func(r report.Run) {
			_, _ = fmt.Fprint(progress, "\n", summarize(r, s.Out))
			status = exitStatus(r.ExitStatus())
		},
	}
	defer j.Close()
	defer j.AwaitFailure()()
	if err := j.TakeOut(progress); err != nil {
		return err
	}
	if err := s.Check(uint64(rand.Uint32())); err != nil {
		return err
	}
	if err := findPrograms(&j.Set); err != nil {
		return err
	}
	err := work(j) // It sets the status.
	if j.Kept != nil {
		visitKept(command.Context(), j.Kept)
	}
	return cmp.Or(err, error(status))
}

// withCoverage publishes that of a command which has no report otherwise, and has ended with an exit status.
// Only a status of 0 gives way to the report's.
func withCoverage(j *job.Job, ended error) error {
	status, hasRun := errors.AsType[exitStatus](ended)
	if !j.WantsCoverage() || !hasRun {
		return ended
	}
	j.Set.Close()
	j.Publish("")
	return cmp.Or(status, exitStatus(j.Subjects[0].Report.ExitStatus()))
}

// summarize also says where the files are that could be written.
func summarize(r report.Run, out string) string {
	isWritten := func(dir, name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return out != "" && err == nil
	}
	text := r.Summary()
	for _, each := range r {
		if dir := r.Dir(out, each); isWritten(dir, outdir.Report) {
			text += report.Printable(fmt.Sprintf("The report of %s is in %s\n", each.Name(), dir))
		}
	}
	if isWritten(out, outdir.LCOV) && r.Coverage() != nil {
		text += fmt.Sprintln("The coverage is in", filepath.Join(out, outdir.LCOV))
	}
	if isWritten(out, outdir.Page) {
		text += wherePage(out)
	}
	return text
}

func wherePage(dir string) string {
	return fmt.Sprintln("The page is", filepath.Join(dir, outdir.Page))
}
