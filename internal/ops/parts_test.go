package ops_test

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

func TestABatchInPartsStopsWhereItWouldHaveWhole(t *testing.T) {
	g := NewWithT(t)
	first := func(rest []*wire.Op) []*wire.Op { return rest[:1] }
	fail := func([]*wire.Op) ([]*wire.Result, error) {
		return []*wire.Result{{Returned: -1, Errno: wire.Errno_EINVAL}}, nil
	}
	g.Expect(ops.InParts([]*wire.Op{{}, {}, {}}, first, fail)).To(HaveLen(3))
	g.Expect(ops.InParts([]*wire.Op{{}, {StopOnFailure: true}, {}}, first, fail)).To(HaveLen(2))

	broken := errors.New("broken")
	_, err := ops.InParts([]*wire.Op{{}}, first, func([]*wire.Op) ([]*wire.Result, error) { return nil, broken })
	g.Expect(err).To(MatchError(broken))
}
