// Package pcap writes captures of RoCE v2.
package pcap

import (
	"bytes"
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops/roce"
)

// A Frame is an IP datagram, and when it was on the wire.
type Frame struct {
	Datagram []byte
	Ns       int64
}

// Encode returns a pcap file.
func Encode(frames []Frame) ([]byte, error) {
	var file bytes.Buffer
	writer := pcapgo.NewWriterNanos(&file)
	const longestFrame = 1 << 16
	err := writer.WriteFileHeader(longestFrame, layers.LinkTypeEthernet)
	inOrder := func(a, b Frame) int { return cmp.Compare(a.Ns, b.Ns) }
	for _, frame := range slices.SortedStableFunc(slices.Values(frames), inOrder) {
		mac := []byte{2, 0, 0, 0, 0, 1}
		data := slices.Concat(mac, mac, roce.EtherType(frame.Datagram), frame.Datagram)
		info := gopacket.CaptureInfo{Timestamp: time.Unix(0, frame.Ns), CaptureLength: len(data), Length: len(data)}
		err = errors.Join(err, writer.WritePacket(info, data))
	}
	return file.Bytes(), err
}

// FramesOf gives each packet of the software NIC as it left the port, whatever became of it.
func FramesOf(flights []*wire.Flight) []Frame {
	// The port talks to itself, under an address that is reserved for documentation.
	port := netip.MustParseAddr("192.0.2.1")
	return lists.Map(flights, func(f *wire.Flight) Frame {
		// RC headers do not name the sending QP, so the source port shows its low bits.
		source := uint16(0xc000 | f.GetPacket().GetSourceQp()&0x3fff)
		return Frame{roce.Datagram(port, port, source, roce.Transport(f.GetPacket())), f.GetSentNs()}
	})
}
