package vfiouser_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/internal/nic/vfiouser"
	//nolint:revive // Its names are the protocol's, and fill every line.
	. "github.com/rdmacheck/rdmacheck/internal/nic/vfiouser/vfiousertest"
)

const page, msix = 4096, 2

var layout = pci.Layout{
	Vendor: 0x1234, Device: 0x5678, BARBytes: [6]uint32{page, 2: 2 * page}, MSIX: pci.MSIX{Vectors: 3, Pending: 0x100},
}

// A recorder reads as its offsets, and reports all else.
type recorder chan string

func (recorder) Read(_ int, offset uint32, _ int) uint64 { return uint64(offset) }
func (r recorder) Reset()                                { r <- "reset" }
func (r recorder) Write(bar int, offset uint32, size int, value uint64) {
	r <- fmt.Sprintf("%d:%#x/%d=%#x", bar, offset, size, value)
}

type machine struct {
	*Client
	*vfiouser.Server
	bus   pci.Bus
	seen  recorder
	ended chan error
}

func serve(t *testing.T, connect func(*testing.T, string) *Client) *machine {
	g, m := NewWithT(t), &machine{seen: make(recorder, 64), ended: make(chan error, 1)}
	server, err := vfiouser.NewServer(layout, func(bus pci.Bus) pci.Device { m.bus = bus; return m.seen })
	g.Expect(err).NotTo(HaveOccurred())
	m.Server = server
	server.Flush() // With no client there is nothing to wait for.
	t.Chdir(t.TempDir())
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "socket"})
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	g.Expect(err).NotTo(HaveOccurred())
	go func() {
		defer socket.Close()
		m.ended <- server.Serve(int(socket.Fd()))
	}()
	m.Client = connect(t, "socket")
	return m
}

// start gives a function that is enabled, with two pages of RAM from the second on.
func start(t *testing.T) (m *machine, ram *os.File) {
	m = serve(t, Connect)
	ram = m.NewRAM(4 * page)
	m.Must(DMAMap, Mapping(page, 2*page, 2*page), ram)
	m.Enable()
	return m, ram
}

func (m *machine) saw() (all []string) {
	m.Flush()
	for range len(m.seen) {
		all = append(all, <-m.seen)
	}
	return all
}

func words(values ...uint32) []byte { return Encode(values) }

func TestTheFunctionIsDescribed(t *testing.T) {
	m, _ := start(t)
	m.Expect(m.Must(DeviceInfo, words(16, 0, 0, 0))).To(Equal(words(16, 3, 9, 3)))
	for region, size := range []uint32{page, 2: 2 * page, Config: 256, 8: 0} {
		m.Expect(m.Must(RegionInfo, words(32, 0, uint32(region), 0, 0, 0, 0, 0))).
			To(Equal(words(32, 3*min(size, 1), uint32(region), 0, size, 0, 0, 0)))
	}
	m.Expect(m.Must(IRQInfo, words(16, 0, msix, 0))).To(Equal(words(16, 1, msix, 3)))
	m.Expect(m.Load(Config, 0, 256)).To(And(HaveLen(256), HavePrefix("\x34\x12\x78\x56")))
}

func TestAccessesKeepTheirOrderAndADoorbellStaysWhole(t *testing.T) {
	m, _ := start(t)
	posted := Message(RegionWrite, Access(2, 0x10, 8, words(1, 2)))
	posted[8] = 1 << 4
	m.Send(slices.Concat(posted, posted))
	m.Store(2, 0x1006, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
	m.Expect(m.saw()).To(HaveExactElements("2:0x10/8=0x200000001", "2:0x10/8=0x200000001",
		"2:0x1006/2=0x201", "2:0x1008/8=0xa09080706050403", "2:0x1010/1=0xb"))
	m.Expect(m.Load(2, 0x1004, 12)).To(Equal(words(0x1004, 0x1008, 0)))
}

func TestAFlushWaitsForPostedWrites(t *testing.T) {
	m, _ := start(t)
	posted := Message(RegionWrite, Access(2, 0, 4, words(1)))
	posted[8] = 1 << 4
	for range 100 {
		m.Send(slices.Repeat(posted, 50))
		m.Expect(m.saw()).To(HaveLen(50))
	}
}

func TestDMAFollowsTheMapAndEndsWithTheClient(t *testing.T) {
	m, ram := start(t)
	m.Expect(m.bus.Write(page+1, []byte("dma"))).To(Succeed())
	data := make([]byte, 3)
	m.Expect(ram.ReadAt(data, 2*page+1)).To(Equal(3))
	m.Expect(data).To(BeEquivalentTo("dma"))

	// Firmware comes with no file, and must not take that of the next message.
	m.Must(DMAMap, Mapping(8*page, 0, page))
	m.Must(DMAMap, Mapping(9*page, 0, page), ram)
	m.Expect(m.bus.Check(8*page, 1)).To(MatchError(pci.ErrOutsideRAM))
	unmapping := Encode(words(24, 0), uint64(page), uint64(2*page))
	m.Expect(m.Must(DMAUnmap, unmapping)).To(Equal(unmapping))
	m.Expect(m.bus.Check(page, 1)).To(MatchError(pci.ErrOutsideRAM))
	m.Expect(m.bus.Check(9*page, page)).To(Succeed())
	m.Must(DMAUnmap, words(24, 2, 0, 0, 0, 0))
	m.Expect(m.bus.Check(9*page, 1)).To(MatchError(pci.ErrOutsideRAM))

	m.Must(DMAMap, Mapping(page, 0, page), ram)
	m.Expect(m.Close()).To(Succeed())
	m.Expect(<-m.ended).To(Succeed())
	m.Expect(m.seen).To(Receive(Equal("reset")))
	m.Expect(m.bus.Write(page, data)).NotTo(Succeed())
}

func TestAnInterruptWaitsForItsEventfdAndOutlivesAReset(t *testing.T) {
	m, _ := start(t)
	descriptor, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	m.Expect(err).NotTo(HaveOccurred())
	eventfd := os.NewFile(uintptr(descriptor), "eventfd")
	defer eventfd.Close()
	raised := func(vectors ...int) byte {
		for _, vector := range vectors {
			m.bus.Interrupt(vector)
		}
		var count [8]byte
		_, _ = unix.Read(descriptor, count[:]) // With none it fails.
		return count[0]
	}
	enable := func() { m.Store(Config, 0x43, 0x80) }
	enable()
	m.bus.Interrupt(1)
	m.Must(SetIRQs, words(20, 0x24, msix, 1, 1), eventfd)
	m.Expect(raised()).To(BeEquivalentTo(1))
	m.Expect(raised(0, 1, 1, 2)).To(BeEquivalentTo(2))

	m.Must(Reset, nil)
	m.Expect(m.saw()).To(HaveExactElements("reset"))
	enable()
	m.Expect(raised(1)).To(BeEquivalentTo(1))

	for _, withdrawal := range [][]byte{words(20, 0x24, msix, 1, 1), words(20, 0x21, msix, 0, 0)} {
		m.Must(SetIRQs, withdrawal)
		m.Expect(raised(1)).To(BeZero())
		m.Must(SetIRQs, words(20, 0x24, msix, 1, 1), eventfd)
		m.Expect(raised()).To(BeEquivalentTo(1))
	}
}

func TestABadCommandIsRefusedAndChangesNothing(t *testing.T) {
	m, ram := start(t)
	for _, c := range []struct {
		command uint16
		body    []byte
		files   int
		errno   unix.Errno
	}{
		{99, nil, 1, unix.ENOTSUP},
		{RegionInfo, words(32, 0, 9), 0, unix.EINVAL},
		{RegionInfo, nil, 0, unix.EINVAL},
		{IRQInfo, words(16, 0, 3), 0, unix.EINVAL},
		{RegionRead, Access(0, page-1, 2, nil), 0, unix.EINVAL},
		{RegionRead, Access(2, 0, page+1, nil), 0, unix.EINVAL},
		{RegionRead, Access(1, 0, 1, nil), 0, unix.EINVAL},
		{RegionWrite, Access(2, 1<<64-1, 4, words(0)), 0, unix.EINVAL},
		{RegionWrite, Access(2, 0, 8, words(0)), 0, unix.EINVAL},
		{SetIRQs, words(20, 0x24, msix, 2, 2), 2, unix.EINVAL},
		{SetIRQs, words(20, 0x24, msix, 0, 2), 1, unix.EINVAL},
		{SetIRQs, words(20, 0x09, msix, 0, 1), 0, unix.ENOTSUP},
		{DMAMap, Mapping(0, 0, 2*page), 1, unix.EEXIST},
		{DMAMap, Mapping(2*page, 0, page), 1, unix.EEXIST},
		{DMAMap, Mapping(1<<64-page, 0, 2*page), 1, unix.EINVAL},
		{DMAUnmap, words(24, 1, page, 0, page, 0), 0, unix.ENOTSUP},
	} {
		_, errno := m.Ask(c.command, c.body, slices.Repeat([]*os.File{ram}, c.files)...)
		m.Expect(errno).To(Equal(c.errno), "%v", c)
	}
	m.Expect(m.saw()).To(BeEmpty())
	m.Expect(m.bus.Check(page, 2*page)).To(Succeed())

	for run := range uint64(1023) {
		m.Must(DMAMap, Mapping((8+run)*page, 0, page), ram)
	}
	_, errno := m.Ask(DMAMap, Mapping(1<<40, 0, page), ram)
	m.Expect(errno).To(Equal(unix.ENOSPC))
}

var hello = Message(Version, words(0))

func TestWhatCannotBeServedEndsWithItsCause(t *testing.T) {
	for says, c := range map[string]struct {
		input []byte
		files int
	}{
		"does not speak vfio-user":  {[]byte("GET / HTTP/1.1\r\n\r\n"), 0},
		"version 1.0":               {Message(Version, words(1)), 0},
		"a message of 4129 bytes":   {Message(Version, make([]byte, 4113)), 0},
		"a message of 15 bytes":     {words(Version<<16, 15, 0, 0), 0},
		"was asked nothing":         {words(Version<<16, 16, 1, 0), 0},
		"more than 16 descriptors":  {Message(Reset, nil), 17},
		"past the end of its file":  {Message(DMAMap, Mapping(0, page, page)), 1},
		"guest's RAM is not shared": {Message(RegionWrite, Access(2, 0, 4, words(0))), 0},
	} {
		t.Run(says, func(t *testing.T) {
			connect := Connect
			if c.input[2] == Version || c.input[0] == 'G' {
				connect = Dial
			}
			m := serve(t, connect)
			m.Send(c.input, slices.Repeat([]*os.File{m.NewRAM(page)}, c.files)...)
			m.Expect(<-m.ended).To(MatchError(ContainSubstring(says)))
		})
	}
}

// bounded fails on an access that a device must never see.
type bounded struct{ Gomega }

func (b bounded) Read(bar int, offset uint32, size int) uint64 {
	b.Expect(size).To(BeElementOf(1, 2, 4, 8))
	b.Expect(uint64(offset) + uint64(size)).To(BeNumerically("<=", layout.BARBytes[bar]))
	return 0
}
func (b bounded) Write(bar int, offset uint32, size int, _ uint64) { b.Read(bar, offset, size) }
func (bounded) Reset()                                             {}

func openFiles(g Gomega) int {
	entries, err := os.ReadDir("/proc/self/fd")
	g.Expect(err).NotTo(HaveOccurred())
	return len(entries)
}

// FuzzServe sends each of two parts with some descriptors, to a function that is enabled and has RAM.
func FuzzServe(f *testing.F) {
	f.Add(Message(SetIRQs, words(20, 0x24, msix, 0, 2)), Message(Reset, nil), uint8(2))
	f.Add(Message(DMAMap, Mapping(page, 0, page)), Message(DMAUnmap, words(24, 0, page, 0, page, 0)), uint8(1))
	f.Add(Message(RegionWrite, Access(2, 3, 8, words(1, 2))), Message(RegionRead, Access(0, 0, 300, nil)), uint8(0))
	f.Add(Message(RegionInfo, words(32, 0, 2)), Message(IRQInfo, words(16, 0, msix)), uint8(0))
	f.Fuzz(func(t *testing.T, first, second []byte, files uint8) {
		g := NewWithT(t)
		server, err := vfiouser.NewServer(layout, func(pci.Bus) pci.Device { return bounded{g} })
		g.Expect(err).NotTo(HaveOccurred())
		before := openFiles(g)
		sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		g.Expect(err).NotTo(HaveOccurred())
		ram, err := unix.MemfdCreate("ram", 0)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(unix.Ftruncate(ram, page)).To(Succeed())
		send := func(files uint8, data ...[]byte) {
			// So little cannot ask for more replies than the socket holds.
			all := bytes.Join(data, nil)
			rights := unix.UnixRights(slices.Repeat([]int{ram}, int(files%20))...)
			g.Expect(unix.Sendmsg(sockets[0], all[:min(len(all), 256)], rights, nil, 0)).To(Succeed())
		}
		send(0, hello, Message(RegionWrite, Access(Config, 4, 1, []byte{6})))
		send(1, Message(DMAMap, Mapping(0, 0, page)))
		send(files, first)
		send(files/20, second)
		g.Expect(unix.Shutdown(sockets[0], unix.SHUT_WR)).To(Succeed())
		_ = server.Serve(sockets[1]) // Most inputs are wrong.

		replies := make([]byte, 1<<17)
		n, err := unix.Read(sockets[0], replies)
		g.Expect(err).NotTo(HaveOccurred())
		for replies = replies[:n]; len(replies) > 0; {
			size := int(replies[4]) | int(replies[5])<<8
			g.Expect(size).To(And(BeNumerically(">=", 16), BeNumerically("<=", len(replies))))
			replies = replies[size:]
		}
		_, _, _ = unix.Close(sockets[0]), unix.Close(sockets[1]), unix.Close(ram)
		g.Expect(openFiles(g)).To(BeNumerically("<=", before))
	})
}
