package agent

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFramesKeepTheirNamesWhenAReloadMovesTheirModule(t *testing.T) {
	now := parseLayout("acme 16384 0 - Live 0xffffffffa0011000 (O)\nib_core 8192 1 acme, Live 0xffffffffa0000000\n")
	table := parseSymbols(`ffffffff81000000 T kmemleak_alloc
ffffffffa0000000 T ib_create_cq	[ib_core]
ffffffffa0011000 t acme_create_cq	[acme]
ffffffffa0011200 t put	[acme]
ffffffffa0011300 t acme_attach	[acme]
ffffffffa0012000 t acme_alloc	[acme]
ffffffffa0012100 t put	[acme]
ffffffffa0012400 t acme_resize	[acme]
ffffffffa0013000 d acme_ops	[acme]
`)
	const stack = `  backtrace (crc d83a8a57):
    kmemleak_alloc+0x28/0x30
    acme_create_cq+0x10/0x200 [acme]
    put+0x20/0x100 [acme]
    0xffffffffa0010040
    ib_create_cq+0x8/0x11000 [ib_core]
`
	g := NewWithT(t)
	g.Expect(table.rename(stack, now, now)).To(Equal(stack))
	then := layout{"acme": 0xffffffffa0010000, "ib_core": 0xffffffffa0000000}
	g.Expect(table.rename(stack, then, now)).To(Equal(`  backtrace (crc d83a8a57):
    kmemleak_alloc+0x28/0x30
    acme_alloc+0x10/0x100 [acme]
    put+0x120/0x300 [acme]
    acme_create_cq+0x40/0x200 [acme]
    ib_create_cq+0x8/0x11000 [ib_core]
`))
}
