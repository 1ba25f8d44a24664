// Package qemuproxy is the device's end of QEMU's x-pci-proxy-dev. Its protocol is
// private to QEMU, and the same in 7.2 and 10.0.
package qemuproxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/pci"
)

// The kinds of message.
const (
	syncMemory = iota
	reply
	writeConfig
	readConfig
	writeBAR
	readBAR
	setIRQFD
	reset
)

const (
	headerBytes = 16
	// A memory map, the longest body, has the addresses, sizes and file offsets of 8 runs.
	mapRuns   = 8
	bodyBytes = 3 * mapRuns * 8
)

var little = binary.LittleEndian

type server struct {
	*socket
	function *pci.Function
	// files has each file of RAM, by inode, since QEMU sends the map again and again.
	files map[uint64][]byte
}

// Serve answers QEMU on a blocking stream socket, and returns nil once that has hung up.
func Serve(descriptor int, function *pci.Function) error {
	s := &server{socket: &socket{descriptor: descriptor}, function: function, files: map[uint64][]byte{}}
	var err error
	for input := bufio.NewReader(s.socket); err == nil; {
		err = s.serveOne(input)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return nil
	}
	return err
}

func (s *server) serveOne(input io.Reader) error {
	var message [headerBytes + bodyBytes]byte
	header, body := message[:headerBytes], message[headerBytes:]
	if _, err := io.ReadFull(input, header); err != nil {
		return err
	}
	kind, size := little.Uint32(header), little.Uint64(header[8:])
	if size > bodyBytes {
		return fmt.Errorf("QEMU sent a message of %d bytes, and the longest that we know has %d", size, bodyBytes)
	}
	if _, err := io.ReadFull(input, body[:size]); err != nil {
		return err
	}

	var value uint64
	switch kind {
	case syncMemory:
		return s.mapMemory(body)
	case setIRQFD:
		// These two are of use only with KVM's own interrupt controller.
		return s.takeFiles(2, func(int, int) error { return nil })
	case writeConfig:
		s.function.WriteConfig(little.Uint32(body), int(little.Uint32(body[8:])), little.Uint32(body[4:]))
	case readConfig:
		value = uint64(s.function.ReadConfig(little.Uint32(body), int(little.Uint32(body[8:]))))
	case writeBAR:
		s.function.WriteBAR(little.Uint64(body), int(little.Uint32(body[16:])), little.Uint64(body[8:]))
	case readBAR:
		value = s.function.ReadBAR(little.Uint64(body), int(little.Uint32(body[16:])))
	case reset:
		s.function.Reset()
	default:
		return fmt.Errorf("QEMU sent a message of the unknown kind %d", kind)
	}
	return s.send(little.AppendUint64([]byte{reply, 8: 8, headerBytes - 1: 0}, value))
}

func (s *server) mapMemory(body []byte) error {
	var runs struct{ Addresses, Sizes, Offsets [mapRuns]uint64 }
	if _, err := binary.Decode(body, little, &runs); err != nil {
		return err
	}
	var ram []pci.RAM
	err := s.takeFiles(slices.Index(append(runs.Sizes[:], 0), 0), func(i, descriptor int) error {
		file, err := s.mapFile(descriptor)
		if err != nil {
			return fmt.Errorf("map the guest's RAM: %w", err)
		}
		offset, size := runs.Offsets[i], runs.Sizes[i]
		if offset > uint64(len(file)) || size > uint64(len(file))-offset {
			return errors.New("QEMU named RAM past the end of its file")
		}
		ram = append(ram, pci.RAM{Address: runs.Addresses[i], Bytes: file[offset : offset+size]})
		return nil
	})
	s.function.MapRAM(ram...)
	return err
}

func (s *server) mapFile(descriptor int) (file []byte, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(descriptor, &stat); err != nil {
		return nil, err
	}
	if s.files[stat.Ino] == nil {
		s.files[stat.Ino], err = unix.Mmap(descriptor, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_SHARED)
	}
	return s.files[stat.Ino], err
}

// A socket blocks its thread, since the guest's CPU would wait for Go's poller too.
// It queues the descriptors that come with the bytes.
type socket struct {
	descriptor int
	files      []int
	control    [128]byte
}

func (s *socket) Read(data []byte) (int, error) {
	n, controlBytes, _, _, err := unix.Recvmsg(s.descriptor, data, s.control[:], unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(s.control[:controlBytes])
	for _, message := range messages {
		files, _ := unix.ParseUnixRights(&message) // Any other kind brings no files.
		s.files = append(s.files, files...)
	}
	return n, err
}

// send is for a socket that has room, and so cannot be interrupted.
func (s *socket) send(message []byte) error {
	_, err := unix.SendmsgN(s.descriptor, message, nil, nil, unix.MSG_NOSIGNAL)
	return err
}

// takeFiles uses and closes the oldest descriptors.
func (s *socket) takeFiles(count int, use func(i, descriptor int) error) (err error) {
	if count > len(s.files) {
		return fmt.Errorf("QEMU sent %d descriptors with a message that needs %d", len(s.files), count)
	}
	for i, descriptor := range s.files[:count] {
		err = errors.Join(err, use(i, descriptor), unix.Close(descriptor))
	}
	s.files = s.files[count:]
	return err
}
