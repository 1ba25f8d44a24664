// Package qemuproxy is the device's end of QEMU's x-pci-proxy-dev. Its protocol is
// private to QEMU, and the same from 7.2 to 11.1.
//
// It is sound with only one CPU thread. QEMU gives up its big lock while it waits for a reply, and keeps the
// proxy's own. A second thread's access is then dropped as re-entrant, or deadlocks on those two locks.
package qemuproxy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/internal/nic/qemulink"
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
	qemulink.Socket
	function *pci.Function
	memory   qemulink.Memory
}

// Serve answers QEMU on a blocking stream socket, and returns nil once that has hung up.
func Serve(descriptor int, function *pci.Function) (err error) {
	s := &server{Socket: qemulink.Socket{Descriptor: descriptor}, function: function}
	defer s.DropFiles()
	for input := bufio.NewReader(s); err == nil; {
		err = s.serveOne(input)
	}
	return qemulink.UnlessHungUp(err)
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
		return s.TakeFiles(2, func(int, int) error { return nil })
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
	return s.Send(little.AppendUint64([]byte{reply, 8: 8, headerBytes - 1: 0}, value))
}

func (s *server) mapMemory(body []byte) error {
	var runs struct{ Addresses, Sizes, Offsets [mapRuns]uint64 }
	if _, err := binary.Decode(body, little, &runs); err != nil {
		return err
	}
	var ram []pci.RAM
	err := s.TakeFiles(slices.Index(append(runs.Sizes[:], 0), 0), func(i, descriptor int) error {
		run, err := s.memory.Map(descriptor, runs.Offsets[i], runs.Sizes[i])
		ram = append(ram, pci.RAM{Address: runs.Addresses[i], Bytes: run})
		return err
	})
	s.function.MapRAM(ram...)
	return err
}
