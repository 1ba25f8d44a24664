package pcap

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func TestTsharkFindsEachHeaderOfEachOpcode(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs tshark")
	}
	g := NewWithT(t)
	var flights []*wire.Flight
	for _, opcode := range slices.Sorted(maps.Keys(wire.Packet_Opcode_name)) {
		packet := &wire.Packet{
			Opcode: wire.Packet_Opcode(opcode), SourceQp: 2, DestinationQp: 3, Psn: 4, Immediate: 5, Qkey: 6,
			Address: 7, Key: 8, Length: 9, Compare: 10, SwapOrAdd: 11, Answer: wire.Packet_RNR_NAK, Code: 12,
			Msn: 13, Original: 14,
		}
		if opcode < int32(wire.Packet_READ_REQUEST) {
			packet.Payload = bytes.Repeat([]byte{0xa5}, 61)
		}
		flights = append(flights, &wire.Flight{Packet: packet, SentNs: int64(opcode)})
	}
	file, err := Encode(FramesOf(flights))
	g.Expect(err).NotTo(HaveOccurred())

	arguments := []string{"-r", "-", "-T", "fields", "-E", "occurrence=f", "-e", "frame.time_epoch"}
	for _, field := range []string{
		"bth.opcode", "bth.destqp", "bth.psn", "bth.padcnt", "reth.va", "reth.r_key", "reth.dmalen", "atomiceth.swapdt",
		"atomiceth.cmpdt",
		"deth.q_key", "deth.srcqp", "aeth.syndrome", "aeth.msn", "atomicacketh.origremdt", "immdt",
	} {
		arguments = append(arguments, "-e", "infiniband."+field)
	}
	tshark := exec.CommandContext(t.Context(), "tshark", arguments...)
	tshark.Stdin = bytes.NewReader(file)
	output, err := tshark.Output()
	g.Expect(err).NotTo(HaveOccurred(), "tshark is needed; on Debian, `make test` installs it")

	const remote, atomic, datagram, answer, immediate = " 7 8 9", " 7 8 11 10", " 6 2", " 44 13", " 5"
	extra := map[wire.Packet_Opcode]string{
		wire.Packet_SEND_LAST_IMM: immediate, wire.Packet_SEND_ONLY_IMM: immediate,
		wire.Packet_WRITE_LAST_IMM: immediate,
		wire.Packet_WRITE_FIRST:    remote, wire.Packet_WRITE_ONLY: remote,
		wire.Packet_WRITE_ONLY_IMM: remote + immediate,
		wire.Packet_READ_REQUEST:   remote,
		wire.Packet_READ_FIRST:     answer, wire.Packet_READ_LAST: answer, wire.Packet_READ_ONLY: answer,
		wire.Packet_ACKNOWLEDGE:        answer,
		wire.Packet_ATOMIC_ACKNOWLEDGE: answer + " 14", wire.Packet_COMPARE_SWAP: atomic, wire.Packet_FETCH_ADD: atomic,
		wire.Packet_DATAGRAM: datagram, wire.Packet_DATAGRAM_IMM: datagram + immediate,
	}
	var want, got []string
	for _, flight := range flights {
		opcode := flight.GetPacket().GetOpcode()
		want = append(want,
			fmt.Sprintf("0.%09d %[1]d 3 4 %d%s", opcode, -len(flight.GetPacket().GetPayload())&3, extra[opcode]))
	}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		for i := 1; i < len(fields); i++ {
			// Numbers come in decimal, in hexadecimal or as bytes, and these are all small.
			if strings.HasPrefix(fields[i], "0") {
				fields[i] = strings.TrimLeft(fields[i][:len(fields[i])-1], "0x") + fields[i][len(fields[i])-1:]
			}
		}
		got = append(got, strings.Join(fields, " "))
	}
	g.Expect(got).To(Equal(want))
}
