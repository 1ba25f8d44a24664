package tunnel

import (
	"encoding/binary"
	"io"
)

// wholeFrames joins each yamux header to its data. Written apart, they would wake the guest twice.
type wholeFrames struct {
	io.ReadWriteCloser
	header []byte
}

// Write is called from one goroutine, with a header or with all of its data.
func (w *wholeFrames) Write(part []byte) (int, error) {
	const typeAt, lengthAt, data = 1, 8, 0
	if len(w.header) == 0 && part[typeAt] == data && binary.BigEndian.Uint32(part[lengthAt:]) > 0 {
		w.header = append(w.header, part...)
		return len(part), nil
	}
	frame := append(w.header, part...) //nolint:gocritic // The header's buffer is reused for the frame.
	w.header = frame[:0]
	if _, err := w.ReadWriteCloser.Write(frame); err != nil {
		return 0, err
	}
	return len(part), nil
}
