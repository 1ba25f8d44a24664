package main

import (
	"encoding/binary"
	"errors"
	"testing"
	"unsafe"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// bytesOf is a struct as C would see it.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func TestAttributesHaveTheLibrarysLayout(t *testing.T) {
	g, le := NewWithT(t), binary.LittleEndian
	all := bytesOf(newContextAttr(&wire.DcaPool{PrimeQps: new(uint32(3)), UnitBytes: new(uint32(4)),
		MaxBytes: new(uint64(5)), MinBytes: new(uint64(6))}))
	g.Expect(all).To(HaveLen(40))
	g.Expect([]uint64{le.Uint64(all), le.Uint64(all[8:]), uint64(le.Uint32(all[16:])), uint64(le.Uint32(all[20:])),
		le.Uint64(all[24:]), le.Uint64(all[32:])}).
		To(Equal([]uint64{1, 15, 3, 4, 5, 6}))
	g.Expect(newContextAttr(&wire.DcaPool{MaxBytes: new(uint64(0))}).mask).
		To(BeEquivalentTo(4), "an explicit 0 differs from none")
	g.Expect(bytesOf(&qpAttr{mask: 1, createFlags: 2})).
		To(Equal([]byte{1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0}))
}

func TestALibraryWithoutDCAAdvertisesNone(t *testing.T) {
	g, verbs := NewWithT(t), directVerbs(func(_, _ string) direct.Function { return nil })
	g.Expect(verbs.Features(direct.Context{Device: "hns_0"})).To(ConsistOf(wire.FeatureContextChunks))
	g.Expect(verbs.OpenDCA(nil, &wire.DcaPool{})).Error().To(MatchError(errors.ErrUnsupported))
}
