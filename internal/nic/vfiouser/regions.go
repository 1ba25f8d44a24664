package vfiouser

import (
	"errors"

	"golang.org/x/sys/unix"
)

// The regions of a PCI function are its six BARs, a ROM, config space and VGA.
const (
	configRegion, regions = 7, 9
	configBytes           = 256
)

// An access has an offset of 8 bytes, a region and a count of 4 each, and then any data.
const accessBytes = 16

var errNoRAM = errors.New("the guest's RAM is not shared: give QEMU a memory-backend-memfd with share=on")

// An inquiry starts struct vfio_region_info and struct vfio_irq_info.
type inquiry struct{ Size, Flags, Index uint32 }

func (s *Server) regionBytes(region uint32) uint32 {
	switch {
	case region < uint32(len(s.layout.BARBytes)):
		return s.layout.BARBytes[region]
	case region == configRegion:
		return configBytes
	}
	return 0
}

func (s *Server) describeRegion(request inquiry) ([]byte, error) {
	const size, readableAndWritable = 32, 3
	if request.Index >= regions || request.Size < size {
		return nil, unix.EINVAL
	}
	flags, length := uint32(readableAndWritable), s.regionBytes(request.Index)
	if length == 0 {
		flags = 0
	}
	return appendWords(nil, size, flags, request.Index, 0, length, 0, 0, 0), nil
}

// access carries out a long or unaligned one in aligned pieces, from the lowest up, as a bus would.
func (s *Server) access(body []byte, writes bool) (answer []byte, err error) {
	if len(body) < accessBytes {
		return nil, unix.EINVAL
	}
	start, region, count := little.Uint64(body), little.Uint32(body[8:]), uint64(little.Uint32(body[12:]))
	data, length, widest := body[accessBytes:], uint64(s.regionBytes(region)), 8
	switch {
	case count > mostData || start > length || count > length-start || writes && count != uint64(len(data)):
		return nil, unix.EINVAL
	case region == configRegion:
		widest = 4
	case writes && len(s.ram) == 0:
		// Each address that the driver gave would pass for its mistake.
		return nil, errNoRAM
	}
	answer = body[:accessBytes:accessBytes]
	for offset, end := uint32(start), uint32(start+count); offset < end; {
		size := widest
		for offset%uint32(size) != 0 || uint32(size) > end-offset {
			size /= 2
		}
		if writes {
			var value [8]byte
			data = data[copy(value[:size], data):]
			s.write(int(region), offset, size, little.Uint64(value[:]))
		} else {
			answer = little.AppendUint64(answer, s.read(int(region), offset, size))[:len(answer)+size]
		}
		offset += uint32(size)
	}
	return answer, nil
}

func (s *Server) read(region int, offset uint32, size int) uint64 {
	if region == configRegion {
		return uint64(s.function.ReadConfig(offset, size))
	}
	return s.function.ReadRegister(region, offset, size)
}

func (s *Server) write(region int, offset uint32, size int, value uint64) {
	if region == configRegion {
		s.function.WriteConfig(offset, size, uint32(value))
	} else {
		s.function.WriteRegister(region, offset, size, value)
	}
}
