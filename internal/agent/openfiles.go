package agent

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// heldFiles keeps open the kernel's files that are used after every spec. With the
// sanitizers on, opening and closing one costs more than reading it.
type heldFiles struct {
	mutex  sync.Mutex
	files  map[string]int
	buffer [64 << 10]byte
}

var held = heldFiles{files: map[string]int{}}

// release closes the files of a process that has ended, whose pid may come again.
func (h *heldFiles) release(pid int) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for path, fd := range h.files {
		if strings.HasPrefix(path, fmt.Sprintf("/proc/%d/", pid)) {
			delete(h.files, path)
			_ = unix.Close(fd)
		}
	}
}

func (h *heldFiles) use(path string, flags int, body func(fd int) error) (err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	fd, open := h.files[path]
	if !open {
		if fd, err = unix.Open(path, flags|unix.O_CLOEXEC, 0); err != nil {
			return &os.PathError{Op: "open", Path: path, Err: err}
		}
		h.files[path] = fd
	}
	if err := body(fd); err != nil {
		return &os.PathError{Op: "use", Path: path, Err: err}
	}
	return nil
}

// read gives what one read does, which is a page or more.
func (h *heldFiles) read(path string) (text string, err error) {
	err = h.use(path, unix.O_RDONLY, func(fd int) error {
		n, err := unix.Pread(fd, h.buffer[:], 0)
		text = string(h.buffer[:max(n, 0)])
		return err
	})
	return text, err
}

func (h *heldFiles) write(path, text string) error {
	return h.use(path, unix.O_WRONLY, func(fd int) error {
		_, err := unix.Write(fd, []byte(text))
		return err
	})
}

func (h *heldFiles) countEntries(dir string) (count int, err error) {
	err = h.use(dir, unix.O_RDONLY|unix.O_DIRECTORY, func(fd int) error {
		_, err := unix.Seek(fd, 0, io.SeekStart)
		for n := 1; n > 0 && err == nil; {
			n, err = unix.Getdents(fd, h.buffer[:])
			_, more, _ := unix.ParseDirent(h.buffer[:max(n, 0)], -1, nil)
			count += more
		}
		return err
	})
	return count, err
}
