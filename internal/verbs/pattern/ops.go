package pattern

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// Do carries out a Fill, Compare or Read on the memory of the regions, and refuses any other op.
func Do(op *wire.Op, region func(wire.Handle) []byte) (result *wire.Result, err error) {
	bytes := func(span *wire.Span) []byte {
		memory := region(span.GetMr())
		size, offset, length := uint64(len(memory)), span.GetOffset(), uint64(span.GetLength())
		if offset > size || length > size-offset {
			err = fmt.Errorf("%d bytes at %d are outside the %d of #%d", length, offset, size, span.GetMr())
			return nil
		}
		return memory[offset:][:length]
	}
	result = &wire.Result{}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Fill:
		Fill(bytes(verb.Fill.GetSpan()), verb.Fill.GetSeed())
	case *wire.Op_Compare:
		var gathered []byte
		for _, span := range verb.Compare.GetSpans() {
			gathered = append(gathered, bytes(span)...)
		}
		differing, first := Compare(gathered, verb.Compare.GetSeed())
		result.Value = &wire.Result_Comparison{Comparison: &wire.Comparison{DifferingBytes: differing,
			FirstDifference: first}}
	case *wire.Op_Read:
		result.Value = &wire.Result_Data{Data: slices.Clone(bytes(verb.Read.GetSpan()))}
	default:
		err = executor.ErrUnsupported
	}
	return result, err
}
