package pci

import "fmt"

// RAM is a run of the guest's memory.
type RAM struct {
	// Address is where the guest has the first byte.
	Address uint64
	Bytes   []byte
}

// MapRAM replaces the memory that DMA reaches. One access stays within one run.
// Once it has returned, nothing touches the runs that it has replaced.
func (f *Function) MapRAM(ram ...RAM) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.ram = ram
}

func (f *Function) reach(address, length uint64, use func(memory []byte)) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.config[commandRegister]&busMaster == 0 {
		return ErrNoBusMaster
	}
	for _, run := range f.ram {
		// An address below the run wraps past its end.
		if offset, size := address-run.Address, uint64(len(run.Bytes)); offset <= size && length <= size-offset {
			use(run.Bytes[offset : offset+length])
			return nil
		}
	}
	return fmt.Errorf("%d bytes at %#x are %w", length, address, ErrOutsideRAM)
}

// Check implements [Bus].
func (f *Function) Check(address, length uint64) error {
	return f.reach(address, length, func([]byte) {})
}

// Read implements [Bus].
func (f *Function) Read(address uint64, data []byte) error {
	return f.reach(address, uint64(len(data)), func(memory []byte) { copy(data, memory) })
}

// Write implements [Bus].
func (f *Function) Write(address uint64, data []byte) error {
	return f.reach(address, uint64(len(data)), func(memory []byte) { copy(memory, data) })
}
