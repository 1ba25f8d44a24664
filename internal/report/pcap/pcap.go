// Package pcap writes the software NIC's packets as RoCEv2 frames.
package pcap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Encode returns a pcap file with each packet as it left the port, whatever became of it.
func Encode(flights []*wire.Flight) ([]byte, error) {
	var file bytes.Buffer
	writer := pcapgo.NewWriterNanos(&file)
	const longestFrame = 1 << 16
	err := writer.WriteFileHeader(longestFrame, layers.LinkTypeEthernet)
	for _, flight := range flights {
		frame, frameErr := encodeFrame(flight.GetPacket())
		info := gopacket.CaptureInfo{Timestamp: time.Unix(0, flight.GetSentNs()), CaptureLength: len(frame),
			Length: len(frame)}
		err = errors.Join(err, frameErr, writer.WritePacket(info, frame))
	}
	return file.Bytes(), err
}

const (
	roceV2Port = 4791
	icrcBytes  = 4
)

// The port talks to itself, under an address that is reserved for documentation.
var (
	portMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	portIP  = net.IP{192, 0, 2, 1}
)

func encodeFrame(packet *wire.Packet) ([]byte, error) {
	// RC headers do not name the sending QP, so the source port shows its low bits.
	source := layers.UDPPort(0xc000 | packet.GetSourceQp()&0x3fff)
	buffer := gopacket.NewSerializeBuffer()
	ip := &layers.IPv4{Version: 4, Flags: layers.IPv4DontFragment, TTL: 64, Protocol: layers.IPProtocolUDP,
		SrcIP: portIP, DstIP: portIP}
	payload := gopacket.Payload(append(transportBytes(packet), make([]byte, icrcBytes)...))
	udp := &layers.UDP{SrcPort: source, DstPort: roceV2Port}
	// RoCEv2 leaves the UDP checksum 0.
	err := errors.Join(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, udp, payload),
		ip.SerializeTo(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}))
	if err != nil {
		return nil, err
	}
	end := len(buffer.Bytes()) - icrcBytes
	binary.LittleEndian.PutUint32(buffer.Bytes()[end:], invariantCRC(buffer.Bytes()[:end]))
	ethernet := &layers.Ethernet{SrcMAC: portMAC, DstMAC: portMAC, EthernetType: layers.EthernetTypeIPv4}
	err = ethernet.SerializeTo(buffer, gopacket.SerializeOptions{})
	return buffer.Bytes(), err
}

// invariantCRC covers an IPv4 datagram, with ones for what a router may change and
// for the link header that InfiniBand would have.
func invariantCRC(datagram []byte) uint32 {
	const linkHeader = 8
	const tos, ttl, ipChecksum, udpChecksum, congestionBits = 1, 8, 10, 26, 32
	masked := slices.Concat(bytes.Repeat([]byte{0xff}, linkHeader), datagram)
	for _, offset := range []int{tos, ttl, ipChecksum, ipChecksum + 1, udpChecksum, udpChecksum + 1, congestionBits} {
		masked[linkHeader+offset] = 0xff
	}
	return crc32.ChecksumIEEE(masked)
}

// transportBytes gives the base transport header, those that the opcode adds, and the payload.
func transportBytes(p *wire.Packet) []byte {
	const defaultPKey, ackRequest, unreliable = 0xffff, 1 << 31, 32
	be, padding, psn := binary.BigEndian, -len(p.GetPayload())&3, p.GetPsn()
	kind := p.Kind()
	opcode := byte(p.GetOpcode())
	if p.GetUnreliable() {
		opcode += unreliable
	} else if !kind.Response && !kind.Datagram {
		psn |= ackRequest
	}
	b := be.AppendUint16([]byte{opcode, byte(padding << 4)}, defaultPKey)
	b = be.AppendUint32(be.AppendUint32(b, p.GetDestinationQp()), psn)

	switch {
	case kind.Write && kind.First, kind.Read && !kind.Response:
		b = be.AppendUint32(be.AppendUint32(be.AppendUint64(b, p.GetAddress()), p.GetKey()), p.GetLength())
	case kind.Atomic && !kind.Response:
		b = be.AppendUint64(be.AppendUint64(be.AppendUint32(be.AppendUint64(b, p.GetAddress()), p.GetKey()),
			p.GetSwapOrAdd()), p.GetCompare())
	case kind.Datagram:
		b = be.AppendUint32(be.AppendUint32(b, p.GetQkey()), p.GetSourceQp())
	}
	if p.HasAnswer() {
		b = be.AppendUint32(b, uint32(p.GetAnswer())<<29|p.GetCode()<<24|p.GetMsn())
	}
	if kind.Atomic && kind.Response {
		b = be.AppendUint64(b, p.GetOriginal())
	}
	if p.HasImmediate() {
		b = be.AppendUint32(b, p.GetImmediate())
	} else if kind.Invalidate {
		b = be.AppendUint32(b, p.GetInvalidatedKey())
	}
	return slices.Concat(b, p.GetPayload(), make([]byte, padding))
}
