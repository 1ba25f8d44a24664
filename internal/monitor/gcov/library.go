package gcov

import (
	"debug/elf"
	"fmt"
	"os"
)

// The sections of a library that has been built for coverage.
const infoSection, countersSection = ".gcov_info", ".gcov_counters"

// A Library is a shared one whose counters have pages to themselves, which it maps from elsewhere.
type Library struct {
	// CounterBytes is the size of those pages.
	CounterBytes int

	image    []byte
	infos    *elf.Section
	counters uint64
}

// OpenLibrary reads all of a library.
func OpenLibrary(path string) (*Library, error) {
	contents, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer contents.Close()
	file, err := elf.NewFile(contents)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	infos, counters, relocations := file.Section(infoSection), file.Section(countersSection), file.Section(".rela.dyn")
	if infos == nil || counters == nil || relocations == nil {
		return nil, fmt.Errorf("%s has not been built for coverage", path)
	}
	l := &Library{CounterBytes: int(counters.Size), infos: infos, counters: counters.Addr}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			l.image = append(l.image, make([]byte, max(0, int(segment.Vaddr+segment.Filesz)-len(l.image)))...)
			if _, err := segment.ReadAt(l.image[segment.Vaddr:][:segment.Filesz], 0); err != nil && segment.Filesz > 0 {
				return nil, err
			}
		}
	}
	const entryBytes = 24
	entries, err := relocations.Data()
	for ; len(entries) >= entryBytes; entries = entries[entryBytes:] {
		if place := Slice(l.image, little.Uint64(entries), 8); place != nil &&
			elf.R_X86_64(little.Uint32(entries[8:])) == elf.R_X86_64_RELATIVE {
			copy(place, entries[16:])
		}
	}
	return l, err
}

// Read takes the pages that it has mapped.
func (l *Library) Read(counters []byte) (samples []Sample, err error) {
	r := &reader{memory: func(address uint64, length int) []byte {
		if data := Slice(counters, address-l.counters, length); data != nil {
			return data
		}
		return Slice(l.image, address, length)
	}}
	for slot := l.infos.Addr; slot < l.infos.Addr+l.infos.Size; slot += 8 {
		samples = append(samples, r.sample(r.pointer(slot)))
	}
	if r.err != nil {
		return nil, fmt.Errorf("read a library's counters: %w", r.err)
	}
	return samples, nil
}

// Slice is nil for a range that is not all in the data.
func Slice(data []byte, offset uint64, length int) []byte {
	if offset > uint64(len(data)) || uint64(length) > uint64(len(data))-offset {
		return nil
	}
	return data[offset:][:length]
}
