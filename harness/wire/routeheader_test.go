package wire

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var (
	// The 20 bytes before it look like the start of a GRH.
	overIPv4 = "60" + strings.Repeat("00", 19) + "45a80054" + "00004000" + "0911" + "eced" + "c0000201" + "c0000202"
	overIPv6 = "6a8a5a5a" + "00401109" + "fe80" + strings.Repeat("00", 13) + "01" + "ff02" + strings.Repeat("00", 13) +
		"02"
)

func decoded(t testing.TB, digits string) []byte {
	bytes, err := hex.DecodeString(digits)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return bytes
}

func TestARouteHeaderOfEitherVersionIsRead(t *testing.T) {
	gid := func(text string) []byte { return new(netip.MustParseAddr(text).As16())[:] }
	for digits, want := range map[string]RouteHeader{
		overIPv4: {Source: gid("192.0.2.1"), Destination: gid("192.0.2.2"), HopLimit: 9, TrafficClass: 0xa8, IPv4: true,
			OverUDP: true, Length: 64},
		overIPv6: {Source: gid("fe80::1"), Destination: gid("ff02::2"), HopLimit: 9, TrafficClass: 0xa8,
			FlowLabel: 0xa5a5a, OverUDP: true, Length: 64},
	} {
		header, ok := ParseRouteHeader(decoded(t, digits))
		NewWithT(t).Expect(ok).To(BeTrue())
		NewWithT(t).Expect(header).To(Equal(want))
	}
}

func FuzzParseRouteHeader(f *testing.F) {
	f.Add(decoded(f, overIPv4))
	f.Add(decoded(f, overIPv6))
	f.Add(make([]byte, 40))
	f.Fuzz(func(t *testing.T, room []byte) {
		if header, ok := ParseRouteHeader(room); ok {
			NewWithT(t).Expect([][]byte{header.Source, header.Destination}).To(HaveEach(HaveLen(16)))
			NewWithT(t).Expect(header.IPv4 && room[20] == 0x45 || room[0]>>4 == 6).To(BeTrue())
		}
	})
}
