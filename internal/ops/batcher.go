package ops

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Call is an op for a process, with its result once that has come.
type Call struct {
	Process string
	Op      *wire.Op
	Result  *wire.Result
	// Check, if set, is given the result. An error from it stops the batcher.
	Check func(*wire.Result) error
}

// A Batcher queues calls until a result is wanted, since a round trip costs milliseconds. They
// run in the order in which they were added. After its first error it runs no more.
type Batcher struct {
	// Execute runs one batch. It gives no results for what follows a failure that stops the batch.
	Execute func(process string, ops []*wire.Op) ([]*wire.Result, error)
	// Record, if set, sees each call that ran before any of its batch is checked. Of a batch
	// that broke, any call may have run, so it sees those with no result too.
	Record func(*Call)
	// Limit, unless 0, is the most calls in one batch.
	Limit int
	// Err is from Execute or a check. Its owner may set it, or clear it to go on.
	Err   error
	queue []*Call
}

// Add queues a call, and returns it. It runs the queue first if the call cannot join that batch.
func (b *Batcher) Add(call *Call) *Call {
	if len(b.queue) > 0 && (len(b.queue) == b.Limit || b.queue[0].Process != call.Process) {
		b.Flush()
	}
	b.queue = append(b.queue, call)
	return call
}

// Flush runs the queue, and then whatever its checks add.
func (b *Batcher) Flush() {
	for len(b.queue) > 0 {
		batch := b.queue
		b.queue = nil
		if b.Err == nil {
			b.run(batch)
		}
	}
}

func (b *Batcher) run(batch []*Call) {
	ops := make([]*wire.Op, len(batch))
	for i, call := range batch {
		ops[i] = call.Op
	}
	results, err := b.Execute(batch[0].Process, ops)
	b.Err = cmp.Or(b.Err, err)
	for i, call := range batch {
		if i < len(results) {
			call.Result = results[i]
		}
		if b.Record != nil && (call.Result != nil || err != nil) {
			b.Record(call)
		}
	}
	for _, call := range batch {
		if b.Err == nil && call.Result != nil && call.Check != nil {
			err := call.Check(call.Result)
			b.Err = cmp.Or(b.Err, err)
		}
	}
}
