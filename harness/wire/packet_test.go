package wire

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEachPacketOpcodeHasTheKindThatItsNameGives(t *testing.T) {
	g := NewWithT(t)
	for number, name := range Packet_Opcode_name {
		has := func(word string) bool { return strings.Contains(name, word) }
		opcode := Packet_Opcode(number)
		kind := (&Packet{Opcode: opcode}).Kind()
		g.Expect(kind).To(Equal(PacketKind{
			Send: has("SEND"), Write: has("WRITE"), Read: has("READ"), Datagram: has("DATAGRAM"),
			Atomic:   has("ATOMIC") || has("SWAP") || has("ADD"),
			Response: has("ACKNOWLEDGE") || has("READ") && !has("REQUEST"),
			First:    !has("MIDDLE") && !has("LAST"), Last: !has("MIDDLE") && !has("FIRST"), Immediate: has("IMM"),
			Invalidate: has("INVALIDATE"),
		}), name)
		if opcode != Packet_FETCH_ADD {
			g.Expect(kind.Opcode()).To(Equal(opcode))
		}
	}
	for _, unknown := range []Packet_Opcode{-1, 21, 102} {
		g.Expect((&Packet{Opcode: unknown}).Kind()).To(BeZero())
	}
}
