// Package contract tests a plugin against what the .proto files promise. It opens no real device.
package contract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

// An Outcome is how one check ended. It held unless it has a breach or a note.
type Outcome struct {
	// Part is the part of the plugin that was checked, such as "manifest".
	Part, Name string
	// Promise is what the contract says, and Breach what the plugin did instead.
	Promise string
	Breach  error
	// Note says what the plugin may lack, and does.
	Note string
}

type check struct {
	name, promise string
	// basic says that the later checks of its part mean nothing unless this one holds.
	basic bool
	run   func(*subject) error
}

type part struct {
	name   string
	checks []check
	// connect, if set, comes before each check, and sets the subject's execute.
	connect func(*subject) error
}

// A note is a check's error for something that is no breach.
type note string

func (n note) Error() string { return string(n) }

// A subject is the plugin, during one check.
type subject struct {
	ctx     context.Context
	path    string
	plugin  *launch.Plugin
	execute func(*wire.Batch) (*wire.Results, error)
	// lastHandle only grows, since the plugin's process outlives a check.
	lastHandle wire.Handle
}

// checkTimeout is for one check, none of which takes a tenth of a second.
const checkTimeout = 5 * time.Second

// Check tells of each outcome as it comes. An error means that path is no plugin, or that ctx has ended.
func Check(ctx context.Context, path string, tell func(Outcome)) error {
	first, err := launch.StartUnknown(ctx, path)
	if err != nil {
		return err
	}
	s := &subject{path: path, plugin: first}
	defer func() { s.plugin.Close() }()
	for _, p := range []part{manifestPart, verbsPart, modelPart} {
		for _, c := range p.checks {
			outcome, answered := s.try(ctx, p, c)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			tell(outcome)
			// A breach may have left anything behind, and must not fail the next check too.
			if outcome.Breach != nil && p.connect != nil {
				if err := s.restart(ctx); err != nil {
					return err
				}
			}
			if !answered || c.basic && (outcome.Breach != nil || outcome.Note != "") {
				tell(Outcome{Part: p.name, Name: "the rest", Note: "not checked"})
				break
			}
		}
	}
	return nil
}

func (s *subject) restart(ctx context.Context) error {
	fresh, err := launch.Start(ctx, s.path)
	if err == nil {
		s.plugin.Close()
		s.plugin = fresh
	}
	return err
}

func (s *subject) try(ctx context.Context, p part, c check) (outcome Outcome, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	s.ctx = ctx
	var err error
	if p.connect != nil {
		err = p.connect(s)
	}
	if err == nil {
		err = c.run(s)
	}
	outcome = Outcome{Part: p.name, Name: c.name, Promise: c.promise}
	if lack, ok := errors.AsType[note](err); ok {
		outcome.Note = string(lack)
		return outcome, true
	}
	switch status.Code(err) {
	case codes.DeadlineExceeded:
		outcome.Breach = fmt.Errorf("it gave no answer within %s", checkTimeout)
		return outcome, false
	case codes.Unavailable:
		s.plugin.Close() // Then all that it printed has come.
		outcome.Breach = fmt.Errorf("it hung up, as a process that dies does\n%.1000s",
			strings.TrimSpace(s.plugin.Stderr.Take()))
	default:
		outcome.Breach = err
	}
	return outcome, true
}

func (s *subject) newHandle() wire.Handle {
	s.lastHandle++
	return s.lastHandle
}

// must runs ops that all have to succeed.
func (s *subject) must(ops ...*wire.Op) ([]*wire.Result, error) {
	reply, err := s.execute(&wire.Batch{Ops: ops})
	if err != nil {
		return nil, fmt.Errorf("a sound batch was refused: %w", err)
	}
	if len(reply.GetResults()) != len(ops) {
		return nil, fmt.Errorf("it gave %d results for %d ops", len(reply.GetResults()), len(ops))
	}
	for i, result := range reply.GetResults() {
		if result.Failed() {
			return nil, fmt.Errorf("%s failed with %s", ops[i].Name(), result.Cause())
		}
	}
	return reply.GetResults(), nil
}

// refuses runs ops that have to be refused as a batch.
func (s *subject) refuses(want codes.Code, what string, ops ...*wire.Op) error {
	_, err := s.execute(&wire.Batch{Ops: ops})
	return wantStatus(want, what, err)
}

func wantStatus(want codes.Code, what string, got error) error {
	switch {
	case status.Code(got) == want:
		return nil
	case got == nil:
		return fmt.Errorf("%s was accepted", what)
	}
	return fmt.Errorf("%s got another status: %w", what, got)
}
