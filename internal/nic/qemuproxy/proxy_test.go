package qemuproxy

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/pci"
)

type inert struct{}

func (inert) Read(int, uint32, int) uint64   { return 0 }
func (inert) Write(int, uint32, int, uint64) {}
func (inert) Reset()                         {}

func message(kind byte, body ...uint64) []byte {
	encoded := []byte{kind, 8: byte(8 * len(body)), headerBytes - 1: 0}
	for _, word := range body {
		encoded = little.AppendUint64(encoded, word)
	}
	return encoded
}

// converse sends the input with a file that holds "RAM", and returns the replies.
func converse(g Gomega, input []byte) (function *pci.Function, replies []byte, err error) {
	layout := pci.Layout{Vendor: 0x1234, BARBytes: [6]uint32{4096}, MSIX: pci.MSIX{Vectors: 1, Pending: 16}}
	function, err = pci.NewFunction(layout, func(uint64, uint32) {}, func(pci.Bus) pci.Device { return inert{} })
	g.Expect(err).NotTo(HaveOccurred())
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	g.Expect(err).NotTo(HaveOccurred())
	ram, err := unix.MemfdCreate("ram", 0)
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _, _, _ = unix.Close(sockets[0]), unix.Close(sockets[1]), unix.Close(ram) }()
	g.Expect(unix.Write(ram, []byte("RAM"))).To(Equal(3))
	g.Expect(unix.Sendmsg(sockets[0], input, unix.UnixRights(ram), nil, 0)).To(Succeed())
	g.Expect(unix.Shutdown(sockets[0], unix.SHUT_WR)).To(Succeed())

	err = Serve(sockets[1], function)
	replies = make([]byte, 4096)
	n, _, _ := unix.Recvfrom(sockets[0], replies, unix.MSG_DONTWAIT)
	return function, replies[:max(n, 0)], err
}

func memoryMap(size uint64) []byte {
	return message(syncMemory, []uint64{0: 0x1000, mapRuns: size, 2 * mapRuns: 1, 3*mapRuns - 1: 0}...)
}

var session = bytes.Join([][]byte{memoryMap(2), message(writeConfig, 6<<32|4, 2), message(readConfig, 0, 2)}, nil)

func TestOneReadMayBringSeveralMessages(t *testing.T) {
	g := NewWithT(t)
	function, replies, err := converse(g, session)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(replies).To(Equal(append(message(reply, 0), message(reply, 0x1234)...)))
	data := make([]byte, 2)
	g.Expect(function.Read(0x1000, data)).To(Succeed())
	g.Expect(data).To(BeEquivalentTo("AM"))
}

func TestAnotherProtocolIsAnError(t *testing.T) {
	for says, input := range map[string][]byte{
		"unknown kind 9": message(9), "past the end of its file": memoryMap(3),
		"248 bytes": message(readBAR, make([]uint64, 31)...), "needs 2": message(setIRQFD),
	} {
		g := NewWithT(t)
		_, _, err := converse(g, input)
		g.Expect(err).To(MatchError(ContainSubstring(says)))
	}
}

func TestInterruptsNeverWaitForQEMUAndAllArrive(t *testing.T) {
	g := NewWithT(t)
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	g.Expect(err).NotTo(HaveOccurred())
	signal, qemu := Interrupts(sockets[0]), os.NewFile(uintptr(sockets[1]), "qemu")
	defer qemu.Close()
	const sent = 2000
	for data := range uint32(sent) {
		signal(0xfee0_0000, data)
	}
	lines := bufio.NewReader(qemu)
	for data := range sent {
		g.Expect(lines.ReadString('\n')).To(Equal(fmt.Sprintf("writel 0xfee00000 %#x\n", data)))
		g.Expect(qemu.WriteString("OK\n")).To(Equal(3))
	}
}

func FuzzServe(f *testing.F) {
	f.Add(session)
	f.Add(append(message(writeBAR, 8, 1, 8), message(reset)...))
	f.Fuzz(func(t *testing.T, input []byte) {
		g := NewWithT(t)
		_, replies, _ := converse(g, input[:min(len(input), 1024)])
		g.Expect(len(replies) % len(message(reply, 0))).To(BeZero())
	})
}
