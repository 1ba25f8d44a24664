package vfiouser

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/pci"
)

// mostRuns is ample for RAM, and too few for an IOMMU's pages: each DMA searches them all.
const mostRuns = 1024

type mapping struct {
	Size, Flags             uint32
	Offset, Address, Length uint64
}

type unmapping struct {
	Size, Flags     uint32
	Address, Length uint64
}

// The flags of each.
const (
	readable, writable = 1 << 0, 1 << 1
	unmapsAll          = 1 << 1
)

// mapDMA accepts, and leaves out of reach, what is no shared RAM: firmware, or another device's memory.
func (s *Server) mapDMA(m mapping) ([]byte, error) {
	overlaps := func(run pci.RAM) bool {
		return m.Address-run.Address < uint64(len(run.Bytes)) || run.Address-m.Address < m.Length
	}
	switch {
	case m.Length == 0 || m.Address+m.Length-1 < m.Address || s.socket.Files() > 1:
		return nil, unix.EINVAL
	case slices.ContainsFunc(s.ram, overlaps):
		return nil, unix.EEXIST
	case s.socket.Files() == 0 || m.Flags != readable|writable:
		return nil, nil
	case len(s.ram) == mostRuns:
		return nil, unix.ENOSPC
	}
	return nil, s.socket.TakeFiles(1, func(_, descriptor int) error {
		run, err := s.memory.Map(descriptor, m.Offset, m.Length)
		if err == nil {
			s.setRAM(append(slices.Clone(s.ram), pci.RAM{Address: m.Address, Bytes: run}))
		}
		return err
	})
}

// unmapDMA takes away each run that starts in the range.
func (s *Server) unmapDMA(u unmapping) ([]byte, error) {
	if u.Flags&^unmapsAll != 0 {
		return nil, unix.ENOTSUP
	}
	s.setRAM(slices.DeleteFunc(slices.Clone(s.ram), func(run pci.RAM) bool {
		return u.Flags == unmapsAll || run.Address-u.Address < u.Length
	}))
	return binary.Append(nil, little, u)
}

// setRAM takes a new slice, since the device may be reading the old one.
func (s *Server) setRAM(ram []pci.RAM) {
	s.ram = ram
	s.function.MapRAM(ram...)
}
