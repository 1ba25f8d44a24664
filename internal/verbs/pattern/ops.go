package pattern

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// Cases gives a stack Fill, Compare and Read, on the bytes of its regions.
func Cases[C any](bytes func(C, *wire.Span) []byte) []ops.Case[C, *wire.Result] {
	return []ops.Case[C, *wire.Result]{
		ops.On(func(c C, fill *wire.Fill) *wire.Result {
			if len(fill.GetMore()) == 0 {
				Fill(bytes(c, fill.GetSpan()), fill.GetSeed())
				return &wire.Result{}
			}
			parts := lists.Map(append([]*wire.Span{fill.GetSpan()}, fill.GetMore()...),
				func(span *wire.Span) []byte { return bytes(c, span) })
			whole := slices.Concat(parts...)
			Fill(whole, fill.GetSeed())
			for _, part := range parts {
				whole = whole[copy(part, whole):]
			}
			return &wire.Result{}
		}),
		ops.On(func(c C, compare *wire.Compare) *wire.Result {
			var gathered []byte
			for _, span := range compare.GetSpans() {
				gathered = append(gathered, bytes(c, span)...)
			}
			comparison := &wire.Comparison{}
			comparison.DifferingBytes, comparison.FirstDifference = Compare(gathered, compare.GetSeed())
			return &wire.Result{Value: &wire.Result_Comparison{Comparison: comparison}}
		}),
		ops.On(func(c C, read *wire.Read) *wire.Result {
			return &wire.Result{Value: &wire.Result_Data{Data: slices.Clone(bytes(c, read.GetSpan()))}}
		}),
	}
}

// CheckBounds refuses an op that names bytes outside memory of a size.
func CheckBounds(offset, length, size uint64) {
	if offset > size || length > size-offset {
		executor.Refuse(fmt.Errorf("%d bytes at %d are outside the %d that there are", length, offset, size))
	}
}
