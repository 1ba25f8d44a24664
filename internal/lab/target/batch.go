package target

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Runner runs one batch.
type Runner = func([]*wire.Op) ([]*wire.Result, error)

// Results checks that a reply accounts for the batch.
func Results(ops []*wire.Op, reply *wire.Results) ([]*wire.Result, error) {
	results := reply.GetResults()
	if n := len(results); n == 0 || n > len(ops) || (n < len(ops) && !results[n-1].Failed()) {
		return nil, fmt.Errorf("the plugin gave %d results for %d ops", n, len(ops))
	}
	return results, nil
}

// A Refusal is the first op that failed among those that any device must take.
type Refusal struct {
	Verb  string
	Cause wire.Errno
}

func (r Refusal) Error() string { return fmt.Sprintf("%s fails with %s", r.Verb, r.Cause) }

// MustAll returns a [Refusal] unless all ops succeed.
func MustAll(run Runner, ops ...*wire.Op) ([]*wire.Result, error) {
	results, err := run(wire.StopOnFailure(ops...))
	if last := len(results) - 1; err == nil && results[last].Failed() {
		err = Refusal{ops[last].Name(), results[last].Cause()}
	}
	return results, err
}

// Probe opens and closes a device, and returns what it reports.
func Probe(open *wire.Open, run Runner) (*wire.Device, error) {
	results, err := MustAll(run, wire.On(1, open), wire.On(1, &wire.Destroy{}))
	if err != nil {
		return nil, err
	}
	return results[0].GetDevice(), nil
}
