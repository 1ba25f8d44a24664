package qemulink

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// A machine has a file for each NUMA node or memory module.
const mostRAMFiles = 256

type fileID struct{ device, inode uint64 }

// Memory maps each file of the guest's RAM once, since QEMU names parts of it again and again.
type Memory struct{ files map[fileID][]byte }

// Map returns a part of a file. The caller still owns the descriptor.
func (m *Memory) Map(descriptor int, offset, size uint64) ([]byte, error) {
	file, err := m.whole(descriptor)
	if err != nil {
		return nil, fmt.Errorf("map the guest's RAM: %w", err)
	}
	if offset > uint64(len(file)) || size > uint64(len(file))-offset {
		return nil, errors.New("QEMU named RAM past the end of its file")
	}
	return file[offset : offset+size], nil
}

func (m *Memory) whole(descriptor int) ([]byte, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(descriptor, &stat); err != nil {
		return nil, err
	}
	id := fileID{stat.Dev, stat.Ino}
	switch {
	case m.files[id] != nil:
		return m.files[id], nil
	case m.files == nil:
		m.files = map[fileID][]byte{}
	case len(m.files) == mostRAMFiles:
		return nil, fmt.Errorf("it has more than %d files", mostRAMFiles)
	}
	file, err := unix.Mmap(descriptor, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err == nil {
		m.files[id] = file
	}
	return file, err
}

// Release unmaps all files. Nothing may use their parts any more.
func (m *Memory) Release() {
	for _, file := range m.files {
		_ = unix.Munmap(file) // It fails only for what is not mapped.
	}
	m.files = nil
}
