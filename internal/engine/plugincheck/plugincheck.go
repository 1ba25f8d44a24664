// Package plugincheck is `rdmacheck plugin check`: it tests a plugin against what the .proto files promise. It opens no
// real device, and asks for no op that the last release lacks.
package plugincheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

type check struct {
	name, promise string
	run           func(*subject)
}

// basic names the checks without which the later ones of their part mean nothing.
var basic = []string{"service", "results", "count"}

type part struct {
	name   string
	checks []check
}

// A note is a check's error for something that is no breach.
type note string

func (n note) Error() string { return string(n) }

// A subject is the plugin, during one check.
type subject struct {
	*wire.Manifest
	ctx    context.Context
	path   string
	plugin *launch.Plugin
	// onModel says that batches go to the model, and not to the real verbs.
	onModel bool
	// lastHandle only grows, since the plugin's process outlives a check.
	lastHandle wire.Handle
	// outcome is nil, a note or a breach.
	outcome error
}

// checkTimeout is for one check, none of which takes a tenth of a second.
const checkTimeout = 5 * time.Second

// Check writes each outcome as it comes, and counts the breaches. The suite has the specs of an SRQ pool. An error
// means that path is no plugin, or that ctx has ended.
func Check(ctx context.Context, path string, pool harness.Suite, out io.Writer) (breaches int, err error) {
	first, err := launch.StartUnknown(ctx, path)
	if err != nil {
		return 0, err
	}
	s := &subject{Manifest: first.Manifest, path: path, plugin: first}
	defer func() { s.plugin.Close() }()
	tell := func(title, promise string, outcome error) (breached bool) {
		text := "ok      " + title
		if errors.As(outcome, new(note)) {
			text = fmt.Sprintf("note    %s: %s", title, outcome)
		} else if outcome != nil {
			breaches, breached = breaches+1, true
			observed := strings.ReplaceAll(strings.TrimSpace(outcome.Error()), "\n", "\n            ")
			text = fmt.Sprintf("BREACH  %s\n  expected  %s\n  observed  %s", title, promise, observed)
		}
		// What an interrupt has cut short is no breach.
		if ctx.Err() == nil {
			_, _ = fmt.Fprintln(out, report.Printable(text))
		}
		return breached
	}
	for _, p := range []part{manifestPart, verbsPart, modelPart} {
		for _, c := range p.checks {
			outcome := s.try(ctx, p, c)
			// A breach may have left anything behind, and must not fail the next check too.
			if tell(p.name+": "+c.name, c.promise, outcome) && p.name != manifestPart.name {
				err = s.restart(ctx)
			}
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return 0, err
			}
			if errors.Is(outcome, errSilent) || outcome != nil && slices.Contains(basic, c.name) {
				tell(p.name+": the rest", "", note("not checked"))
				break
			}
		}
	}
	var outcome error = note("not checked until the breaches are fixed")
	if breaches == 0 {
		outcome = s.checkPool(ctx, pool)
	}
	tell("pool: rules", "The plugin's SRQ pool passes `rdmacheck run --suite srqpool` on the model.", outcome)
	return breaches, ctx.Err()
}

func (s *subject) restart(ctx context.Context) error {
	fresh, err := launch.Start(ctx, s.path)
	if err == nil {
		s.plugin.Close()
		s.plugin = fresh
	}
	return err
}

var errSilent = fmt.Errorf("it gave no answer within %s", checkTimeout)

// try runs a check on a goroutine of its own, so that it can end itself as a Go test does.
func (s *subject) try(ctx context.Context, p part, c check) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	s.ctx, s.onModel, s.outcome = ctx, p.name == modelPart.name, nil
	var running sync.WaitGroup
	running.Go(func() {
		if s.onModel {
			s.boot()
		}
		c.run(s)
	})
	running.Wait()
	switch status.Code(s.outcome) {
	case codes.DeadlineExceeded:
		return errSilent
	case codes.Unavailable:
		s.plugin.Close() // Then all that it printed has come.
		return fmt.Errorf("it hung up, as a process that dies does\n%.1000s", strings.TrimSpace(s.plugin.Stderr.Take()))
	}
	return s.outcome
}

// endOn ends the check at an error that is not nil.
func (s *subject) endOn(err error) {
	if err != nil {
		s.outcome = errors.Join(s.outcome, err)
		runtime.Goexit()
	}
}

// require ends the check with a breach unless ok.
func (s *subject) require(ok bool, format string, arguments ...any) {
	if !ok {
		s.endOn(fmt.Errorf(format, arguments...))
	}
}

// expect is require for a breach after which the check goes on.
func (s *subject) expect(ok bool, format string, arguments ...any) {
	if !ok {
		s.outcome = errors.Join(s.outcome, fmt.Errorf(format, arguments...))
	}
}

func (s *subject) newHandle() wire.Handle {
	s.lastHandle++
	return s.lastHandle
}

func (s *subject) execute(ops ...*wire.Op) (*wire.Results, error) {
	if s.onModel {
		return s.executeWithin(time.Minute, ops...)
	}
	return wire.NewPluginClient(s.plugin).Execute(s.ctx, &wire.Batch{Ops: ops})
}

// must runs ops that all have to succeed.
func (s *subject) must(ops ...*wire.Op) []*wire.Result {
	reply, err := s.execute(ops...)
	s.require(err == nil, "a sound batch was refused: %w", err)
	results := reply.GetResults()
	s.require(len(results) == len(ops), "it gave %d results for %d ops", len(results), len(ops))
	for i, result := range results {
		s.require(!result.Failed(), "%s failed with %s", ops[i].Name(), result.Cause())
	}
	return results
}

// refuses runs ops that have to be refused as a batch.
func (s *subject) refuses(want codes.Code, what string, ops ...*wire.Op) {
	_, err := s.execute(ops...)
	s.expectStatus(want, what, err)
}

func (s *subject) expectStatus(want codes.Code, what string, got error) {
	s.expect(got != nil, "%s was accepted", what)
	s.expect(got == nil || status.Code(got) == want, "%s got another status: %w", what, got)
}
