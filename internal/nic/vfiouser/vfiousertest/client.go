// Package vfiousertest is a vfio-user client that stands in for QEMU. It shares no code with the server.
package vfiousertest

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// The commands.
const (
	Version     = 1
	DMAMap      = 2
	DMAUnmap    = 3
	DeviceInfo  = 4
	RegionInfo  = 5
	IRQInfo     = 7
	SetIRQs     = 8
	RegionRead  = 9
	RegionWrite = 10
	Reset       = 13
)

// Config is the region of config space.
const Config = 7

type header struct {
	ID, Command        uint16
	Size, Flags, Errno uint32
}

// A Client fails its test if the server breaks the protocol.
type Client struct {
	*gomega.WithT
	*net.UnixConn
	t *testing.T
}

// Connect has agreed on a version when it returns.
func Connect(t *testing.T, path string) *Client {
	c := Dial(t, path)
	c.Expect(string(c.Must(Version, Encode(uint32(0), []byte("{}\x00"))))).
		To(gomega.HavePrefix("\x00\x00\x00\x00" + `{"capabilities":`))
	return c
}

// Dial sends nothing.
func Dial(t *testing.T, path string) *Client {
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	c := &Client{gomega.NewWithT(t), connection, t}
	c.Expect(err).NotTo(gomega.HaveOccurred())
	t.Cleanup(func() { _ = c.Close() })
	c.Expect(c.SetDeadline(time.Now().Add(2 * time.Minute))).To(gomega.Succeed())
	return c
}

// Encode takes values of a fixed size, and slices of those.
func Encode(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value) // Any other would show in the test.
	}
	return data
}

// Message is a request that wants a reply.
func Message(command uint16, body []byte) []byte {
	return Encode(header{ID: 0x1234, Command: command, Size: uint32(16 + len(body))}, body)
}

// Send waits for nothing.
func (c *Client) Send(message []byte, files ...*os.File) {
	var descriptors []int
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	c.Expect(c.WriteMsgUnix(message, rights, nil)).Error().NotTo(gomega.HaveOccurred())
}

// Ask returns the reply's body and error number.
func (c *Client) Ask(command uint16, body []byte, files ...*os.File) ([]byte, unix.Errno) {
	c.Send(Message(command, body), files...)
	var reply header
	c.Expect(binary.Read(c, binary.LittleEndian, &reply)).To(gomega.Succeed())
	c.Expect(reply).To(gomega.Equal(header{0x1234, command, reply.Size, 1 | min(reply.Errno, 1)<<5, reply.Errno}))
	answer := make([]byte, reply.Size-16)
	c.Expect(io.ReadFull(c, answer)).Error().NotTo(gomega.HaveOccurred())
	return answer, unix.Errno(reply.Errno)
}

// Must is Ask for what is not refused.
func (c *Client) Must(command uint16, body []byte, files ...*os.File) []byte {
	answer, refusal := c.Ask(command, body, files...)
	c.Expect(refusal).To(gomega.BeZero())
	return answer
}

// Access is the body of a write, or of a read if data is nil.
func Access(region uint32, offset uint64, count int, data []byte) []byte {
	return Encode(offset, region, uint32(count), data)
}

// Store writes a region.
func (c *Client) Store(region uint32, offset uint64, data ...byte) {
	c.Must(RegionWrite, Access(region, offset, len(data), data))
}

// Load reads one.
func (c *Client) Load(region uint32, offset uint64, count int) []byte {
	return c.Must(RegionRead, Access(region, offset, count, nil))[16:]
}

// Mapping is the body of a DMAMap of RAM.
func Mapping(address, offset, length uint64) []byte {
	return Encode(uint32(32), uint32(3), offset, address, length)
}

// NewRAM returns a file of zeros.
func (c *Client) NewRAM(size int64) *os.File {
	descriptor, err := unix.MemfdCreate("ram", unix.MFD_CLOEXEC)
	c.Expect(err).NotTo(gomega.HaveOccurred())
	ram := os.NewFile(uintptr(descriptor), "ram")
	c.t.Cleanup(func() { _ = ram.Close() })
	c.Expect(ram.Truncate(size)).To(gomega.Succeed())
	return ram
}

// Enable has the function decode its BARs, and makes it a bus master.
func (c *Client) Enable() { c.Store(Config, 4, 6) }
