package kernel

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/dif"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const allAppBits, allRefBits = 1<<16 - 1, 1<<32 - 1

var _ = rules.Add(harness.Rule{
	ID: "KERN-10",
	Statement: "A transfer with integrity gives each block the T10 field that its destination is set up for, or " +
		"none. It checks the fields of its source as its masks and escapes say, and ib_check_mr_status then " +
		"names the first bad block and what is wrong with it.",
	Source: "include/rdma/signature.h; the kernel-doc of rdma_rw_ctx_signature_init and ib_check_mr_status",
	Needs:  []string{wire.FeatureIntegrity},
}, func(lab *harness.Lab) {
	tagged := func() *wire.Protection {
		return &wire.Protection{AppTag: lab.Rand().Uint32N(allAppBits), AppMask: allAppBits,
			RefTag: lab.Rand().Uint32(), RefRemap: true}
	}
	carried := func(check, outcome string) bool { return lab.Require(check, outcome).To(Equal(traffic.CarriedOut)) }
	// loads has the device make the fields of new data, which it gives.
	loads := func(p protected, inMemory *wire.Protection) ([]byte, bool) {
		plain := p.buffer(nil)
		p.Must(0, &wire.Fill{Span: plain, Seed: lab.Rand().Uint64() | 1})
		data := read(p.Host, plain)
		return data, carried("a read that adds fields", p.carries(true, data, plain, inMemory, nil))
	}

	DescribeTable("adds, strips and passes fields", harness.ByDriver, func(in layout, blocks, blockBytes int) {
		p, inMemory := protect(lab, in, uint32(blocks), uint32(blockBytes)), tagged()
		data, ok := loads(p, inMemory)
		ok = ok && carried("a write that strips fields", p.carries(false, data, p.buffer(nil), inMemory, nil))
		for _, change := range []func(*wire.Protection){
			func(*wire.Protection) {},
			func(onWire *wire.Protection) { onWire.Checksum = true },
			func(onWire *wire.Protection) { onWire.AppTag ^= 0x180 },
			func(onWire *wire.Protection) { onWire.RefTag, onWire.RefRemap = onWire.GetRefTag()+9, false },
		} {
			onWire := proto.CloneOf(inMemory)
			change(onWire)
			remote := p.buffer(onWire)
			ok = ok && carried("a write that passes fields", p.carries(false, data, remote, inMemory, onWire)) &&
				carried("a read that passes fields", p.carries(true, data, remote, inMemory, onWire))
		}
	},
		Entry("in one entry", inOneEntry, 3, 512),
		Entry("in scattered pages", inPages, 19, 512),
		Entry("in entries with gaps", withGaps, 5, 512),
		Entry("of large blocks", inPages, 2, 4096),
	)

	const blocks, blockBytes, stride = 6, 512, 512 + dif.Bytes
	// spoilt gives the error of a transfer whose source has a wrong part in one block's field, and that field.
	spoilt := func(p protected, reads bool, by *wire.Protection, mask, block uint32,
		wrong wire.IntegrityError_Part) (found *wire.IntegrityError, right, stored dif.Field) {
		data, ok := loads(p, by)
		remote := p.buffer(by)
		if !ok || !carried("a write that passes fields", p.carries(false, data, remote, by, by)) {
			return nil, 0, 0
		}
		field := p.fields.cut(block*dif.Bytes, dif.Bytes).pieces[0]
		if reads {
			field = part(remote, block*stride+blockBytes, dif.Bytes)
		}
		right = dif.Parse(read(p.Host, field))
		p.spoil(part(field, map[wire.IntegrityError_Part]uint32{wire.IntegrityError_GUARD: 1,
			wire.IntegrityError_APP_TAG: 3, wire.IntegrityError_REF_TAG: 6}[wrong], 1))
		stored = dif.Parse(read(p.Host, field))
		fate, found := p.move(reads, remote, &wire.Integrity{Memory: by, Wire: by, CheckMask: mask})
		lab.Require("a transfer of a bad block", fate).To(Equal(traffic.Success))
		return found, right, stored
	}

	for _, source := range []struct {
		name  string
		reads bool
	}{{"in memory", false}, {"on the wire", true}} {
		It("reports each kind of bad field "+source.name+", through the same region", harness.ByDriver, func() {
			p := protect(lab, inPages, blocks, blockBytes)
			for _, wrong := range []wire.IntegrityError_Part{wire.IntegrityError_GUARD, wire.IntegrityError_APP_TAG,
				wire.IntegrityError_REF_TAG} {
				block := lab.Rand().Uint32N(blocks)
				found, right, stored := spoilt(p, source.reads, tagged(), dif.CheckAll, block, wrong)
				if found == nil || !lab.Require("the part that is reported", found.GetPart()).To(Equal(wrong)) {
					return
				}
				lab.Require("the block that is reported", uint32(found.GetOffset()/stride)).To(Equal(block))
				// Nothing says which of the two is the expected one.
				lab.Require(fmt.Sprintf("the values of a bad %s", wrong),
					[]uint32{found.GetExpected(), found.GetActual()}).
					To(ConsistOf(right.Part(wrong), stored.Part(wrong)))
			}
		})
	}

	DescribeTable("with a bad field", harness.ByDriver, func(by *wire.Protection, mask int,
		wrong, reported wire.IntegrityError_Part) {
		found, _, _ := spoilt(protect(lab, inOneEntry, blocks, blockBytes), false, by, uint32(mask), 1, wrong)
		if found != nil {
			lab.Require("the part that is reported", found.GetPart()).To(Equal(reported))
		}
	},
		Entry("passes over a guard that is not checked", &wire.Protection{}, dif.CheckAppTag|dif.CheckRefTag,
			wire.IntegrityError_GUARD, wire.IntegrityError_NONE),
		Entry("passes over the bits of a tag that are masked", &wire.Protection{AppMask: 0xff00}, dif.CheckAll,
			wire.IntegrityError_APP_TAG, wire.IntegrityError_NONE),
		Entry("passes over a block whose application tag escapes",
			&wire.Protection{AppTag: allAppBits, AppEscape: true}, dif.CheckAll,
			wire.IntegrityError_GUARD, wire.IntegrityError_NONE),
		Entry("passes over a block whose two tags escape",
			&wire.Protection{AppTag: allAppBits, RefTag: allRefBits, AppEscape: true, RefEscape: true}, dif.CheckAll,
			wire.IntegrityError_GUARD, wire.IntegrityError_NONE),
		Entry("reports a block of whose two tags only one escapes",
			&wire.Protection{AppTag: allAppBits, AppEscape: true, RefEscape: true}, dif.CheckAll,
			wire.IntegrityError_GUARD, wire.IntegrityError_GUARD),
		Entry("reports a block that has no escape", &wire.Protection{AppTag: allAppBits}, dif.CheckAll,
			wire.IntegrityError_GUARD, wire.IntegrityError_GUARD),
	)
})
