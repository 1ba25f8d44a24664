package pci

import "fmt"

// RAM is a run of the guest's memory.
type RAM struct {
	// Address is where the guest has the first byte.
	Address uint64
	Bytes   []byte
}

// MapRAM replaces the memory that DMA reaches. One access stays within one run.
func (f *Function) MapRAM(ram ...RAM) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.ram = ram
}

func (f *Function) reach(address, length uint64) ([]byte, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.config[commandRegister]&busMaster == 0 {
		return nil, ErrNoBusMaster
	}
	for _, run := range f.ram {
		// An address below the run wraps past its end.
		if offset, size := address-run.Address, uint64(len(run.Bytes)); offset <= size && length <= size-offset {
			return run.Bytes[offset : offset+length], nil
		}
	}
	return nil, fmt.Errorf("%d bytes at %#x are %w", length, address, ErrOutsideRAM)
}

// Check implements [Bus].
func (f *Function) Check(address, length uint64) error {
	_, err := f.reach(address, length)
	return err
}

// Read implements [Bus].
func (f *Function) Read(address uint64, data []byte) error {
	memory, err := f.reach(address, uint64(len(data)))
	copy(data, memory)
	return err
}

// Write implements [Bus].
func (f *Function) Write(address uint64, data []byte) error {
	memory, err := f.reach(address, uint64(len(data)))
	copy(memory, data)
	return err
}
