package nldev

import (
	"testing"

	"github.com/mdlayher/netlink"
	. "github.com/onsi/gomega"
)

// srqDump has an SRQ with QPs 7 and 10 to 12, and one with none, as the kernel words them.
func srqDump(t testing.TB) []byte {
	type encoder = *netlink.AttributeEncoder
	const row = 1
	nest := func(e encoder, kind uint16, fill func(encoder)) {
		e.Nested(kind, func(e encoder) error { fill(e); return nil })
	}
	run := func(e encoder, first, last uint32) {
		nest(e, row, func(e encoder) { e.Uint32(attrMinRange, first); e.Uint32(attrMaxRange, last) })
	}
	message := netlink.NewAttributeEncoder()
	nest(message, attrSRQs, func(e encoder) {
		nest(e, row, func(e encoder) {
			nest(e, attrQPs, func(e encoder) {
				nest(e, row, func(e encoder) { e.Uint32(attrQPNumber, 7) })
				run(e, 10, 12)
			})
			e.String(attrKernelName, "nvmet_rdma")
		})
		nest(e, row, func(e encoder) { nest(e, attrQPs, func(e encoder) { run(e, 0, 0) }) })
	})
	data, err := message.Encode()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return data
}

func TestAttachedQPsAreCountedThroughRanges(t *testing.T) {
	NewWithT(t).Expect(decodeTable(srqDump(t), attrSRQs)).To(Equal([]entry{{module: "nvmet_rdma", attachedQPs: 4}, {}}))
}

func FuzzDecode(f *testing.F) {
	f.Add(srqDump(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		const smallestAttribute = 4
		if entries, _ := decodeTable(data, attrSRQs); len(entries) > len(data)/smallestAttribute {
			t.Fatalf("%d entries from %d bytes", len(entries), len(data))
		}
		if found, _ := decodeDevice(data); len(found.name) > len(data) {
			t.Fatalf("a name of %d bytes from %d", len(found.name), len(data))
		}
	})
}
