// Package vfiouser serves a PCI function over vfio-user, which QEMU's vfio-user-pci speaks from 10.1 on.
// The client must share the guest's RAM by descriptors: there is no DMA through messages, and no migration.
package vfiouser

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/internal/nic/qemulink"
)

// The commands.
const (
	negotiate      = 1
	mapDMA         = 2
	unmapDMA       = 3
	describeDevice = 4
	describeRegion = 5
	describeIRQs   = 7
	setIRQs        = 8
	readRegion     = 9
	writeRegion    = 10
	reset          = 13
)

// A header has an id and a command of 2 bytes each, and then these of 4.
const (
	sizeField, flagsField, errorField = 4, 8, 12
	headerBytes                       = 16
)

// The flags of a header.
const (
	kindMask, isReply = 0xf, 1
	wantsNoReply      = 1 << 4
	isError           = 1 << 5
)

const (
	// mostData is for one access. QEMU's longest is of all config space.
	mostData    = 4096
	mostMessage = headerBytes + accessBytes + mostData
)

var little = binary.LittleEndian

// A Server serves one function to one client.
type Server struct {
	socket     qemulink.Socket
	layout     pci.Layout
	function   *pci.Function
	negotiated bool
	memory     qemulink.Memory
	ram        []pci.RAM
	triggers   triggers
	message    [mostMessage]byte

	// progress is locked while a message is read and carried out.
	progress    sync.Cond
	connected   bool
	servedBytes int
}

// NewServer makes the function, as at power-on.
func NewServer(layout pci.Layout, newDevice func(pci.Bus) pci.Device) (s *Server, err error) {
	s = &Server{layout: layout, triggers: triggers{eventfds: map[uint32]int{}}}
	s.progress.L = &sync.Mutex{}
	s.function, err = pci.NewFunction(layout, s.triggers.signal, newDevice)
	return s, err
}

// Serve answers on a stream socket, and returns nil once the client has hung up. If the
// socket listens, it serves the first to connect.
func (s *Server) Serve(descriptor int) error {
	listens, err := unix.GetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	if err = errors.Join(err, unix.SetNonblock(descriptor, false)); err != nil {
		return err
	}
	if listens != 0 {
		if descriptor, _, err = unix.Accept4(descriptor, unix.SOCK_CLOEXEC); err != nil {
			return err
		}
		defer func() { _ = unix.Close(descriptor) }()
	}
	s.socket.Descriptor = descriptor
	defer s.release()
	for input := []unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLIN}}; err == nil; {
		s.progress.L.Lock()
		if input[0].Revents != 0 {
			err = s.serveOne()
		}
		s.connected = err == nil
		s.progress.L.Unlock()
		s.progress.Broadcast()
		if input[0].Revents = 0; err == nil {
			_, _ = unix.Poll(input, -1) // After a signal we come round again.
		}
	}
	return qemulink.UnlessHungUp(err)
}

// Flush waits until all that the client has sent so far is carried out. QEMU posts writes, as PCI
// does, so a doorbell can still be on its way when the guest has told the harness that it rang.
func (s *Server) Flush() {
	s.progress.L.Lock()
	defer s.progress.L.Unlock()
	if !s.connected {
		return
	}
	waiting, _ := unix.IoctlGetInt(s.socket.Descriptor, unix.SIOCINQ) // A broken socket has nothing.
	for end := s.servedBytes + waiting; s.connected && s.servedBytes < end; {
		s.progress.Wait()
	}
}

// release stops the device first, which would take the loss of RAM for the driver's doing.
func (s *Server) release() {
	s.function.Reset()
	s.function.MapRAM()
	s.memory.Release()
	s.dropTriggers(0, s.vectors(msix))
}

// serveOne reads no further than its message, so that the descriptors are that message's.
func (s *Server) serveOne() error {
	defer s.socket.DropFiles()
	header := s.message[:headerBytes]
	if _, err := io.ReadFull(&s.socket, header); err != nil {
		return err
	}
	command, size, flags := little.Uint16(header[2:]), little.Uint32(header[sizeField:]),
		little.Uint32(header[flagsField:])
	switch {
	case !s.negotiated && command != negotiate:
		return errors.New("the client does not speak vfio-user: its first message names no version")
	case size < headerBytes || size > mostMessage:
		return fmt.Errorf("the client sent a message of %d bytes; one has from %d to %d",
			size, headerBytes, mostMessage)
	case flags&kindMask != 0:
		return errors.New("the client sent a reply, and was asked nothing")
	}
	body := s.message[headerBytes:size]
	if _, err := io.ReadFull(&s.socket, body); err != nil {
		return err
	}
	s.servedBytes += int(size)
	answer, err := s.carryOut(command, body)
	// A bare errno refuses one command. Any other error ends the conversation.
	refusal, refused := err.(unix.Errno) //nolint:errorlint // A wrapped one is of a system call of ours.
	switch {
	case err != nil && !refused:
		return err
	case flags&wantsNoReply != 0:
		return nil
	case refused:
		flags, answer = isReply|isError, nil
	default:
		flags = isReply
	}
	reply := appendWords(header[:sizeField:sizeField], uint32(headerBytes+len(answer)), flags, uint32(refusal))
	return s.socket.Send(append(reply, answer...))
}

func (s *Server) carryOut(command uint16, body []byte) (answer []byte, err error) {
	switch command {
	case negotiate:
		return decoded(body, s.negotiate)
	case mapDMA:
		return decoded(body, s.mapDMA)
	case unmapDMA:
		return decoded(body, s.unmapDMA)
	case describeDevice:
		return describe(), nil
	case describeRegion:
		return decoded(body, s.describeRegion)
	case describeIRQs:
		return decoded(body, s.describeIRQs)
	case setIRQs:
		return decoded(body, s.setIRQs)
	case readRegion, writeRegion:
		return s.access(body, command == writeRegion)
	case reset:
		s.function.Reset()
		s.routeAll()
		return nil, nil
	}
	return nil, unix.ENOTSUP
}

// decoded calls a handler with the start of a body.
func decoded[Request any](body []byte, handle func(Request) ([]byte, error)) ([]byte, error) {
	var request Request
	if _, err := binary.Decode(body, little, &request); err != nil {
		return nil, unix.EINVAL
	}
	return handle(request)
}

func appendWords(data []byte, words ...uint32) []byte {
	for _, word := range words {
		data = little.AppendUint32(data, word)
	}
	return data
}

type version struct{ Major, Minor uint16 }

// negotiate ignores the client's capabilities, which bound only what we never send.
func (s *Server) negotiate(v version) ([]byte, error) {
	if v.Major != 0 {
		return nil, fmt.Errorf("the client speaks version %d.%d of vfio-user, and we speak 0", v.Major, v.Minor)
	}
	s.negotiated = true
	const capabilities = `{"capabilities":{"max_msg_fds":%d,"max_data_xfer_size":%d,"max_dma_maps":%d}}` + "\x00"
	return fmt.Appendf([]byte{2: byte(min(v.Minor, 1)), 3: 0}, capabilities,
		qemulink.MostFiles, mostData, mostRuns), nil
}

// describe gives struct vfio_device_info.
func describe() []byte {
	const size, canReset, isPCI = 16, 1 << 0, 1 << 1
	return appendWords(nil, size, canReset|isPCI, regions, irqKinds)
}
