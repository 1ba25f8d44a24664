// Package emitc turns a trace of ops into one C program that needs only libibverbs.
// Each op becomes the calls that the ibverbs package makes for it.
package emitc

import "github.com/rdmacheck/rdmacheck/internal/report/replayfile"

// Emit returns a program that makes the calls, headed by the file's finding and stack.
// If C cannot do all that they do, the error is a [*RefusalError].
//
// A trace has no batches, so stop_on_failure counts only within a task: calls must
// leave out the ops that a batch never reached.
func Emit(file *replayfile.File, calls []*replayfile.Step) ([]byte, error) {
	refusal := vet(file, calls)
	p := translate(calls, refusal)
	if len(refusal.Causes) > 0 {
		return nil, refusal
	}
	code, err := p.link()
	if err != nil {
		return nil, err
	}
	return []byte(heading(file, p) + code), nil
}
