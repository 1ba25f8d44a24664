package roce_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/roce"
)

// samples has a datagram of each opcode, in each family.
func samples() (datagrams [][]byte) {
	for _, opcode := range slices.Sorted(maps.Keys(wire.Packet_Opcode_name)) {
		transport := roce.Transport(&wire.Packet{Opcode: wire.Packet_Opcode(opcode), SourceQp: 2, DestinationQp: 3,
			Psn: 4, Immediate: 5, Qkey: 6, Address: 7, Key: 8, Length: 9, Compare: 10, SwapOrAdd: 11,
			Answer: wire.Packet_RNR_NAK, Code: 12, Msn: 13, Original: 14, Payload: []byte("odd")})
		for _, host := range []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")} {
			datagrams = append(datagrams, roce.Datagram(host, host.Next(), 1, transport))
		}
	}
	return datagrams
}

func TestADatagramDecodesToThePacketThatMakesIt(t *testing.T) {
	g := NewWithT(t)
	for _, datagram := range samples() {
		packet, err := roce.Decode(datagram)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(packet.GetPayload()).To(BeEquivalentTo("odd"))
		to := roce.Destination(datagram)
		g.Expect(roce.Datagram(to.Prev(), to, 1, roce.Transport(packet))).To(Equal(datagram))
	}
}

func TestTheCRCCoversAllButWhatARouterChanges(t *testing.T) {
	const timeToLive = 8
	g, datagram := NewWithT(t), samples()[0]
	datagram[timeToLive]--
	g.Expect(roce.Check(datagram)).To(Succeed())
	datagram[len(datagram)-6]++
	g.Expect(roce.Check(datagram)).To(MatchError(roce.ErrCRC))
}

func FuzzADecodedPacketIsNoLongerThanItsDatagram(f *testing.F) {
	for _, datagram := range samples() {
		f.Add(datagram)
		f.Add(datagram[:len(datagram)-9])
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		packet, err := roce.Decode(datagram)
		if err != nil {
			return
		}
		if _ = roce.Check(datagram); len(roce.Transport(packet)) > len(datagram) {
			t.Errorf("%x gives %v", datagram, packet)
		}
	})
}
