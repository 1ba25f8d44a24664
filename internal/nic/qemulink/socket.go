// Package qemulink is what the two transports of an emulated device share: a socket
// that brings descriptors, and the guest's RAM that those stand for.
package qemulink

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// MostFiles is how many descriptors may wait to be taken.
const MostFiles = 16

// A Socket blocks its thread, since the guest's CPU would wait for Go's poller too.
// It queues the descriptors that come with the bytes.
type Socket struct {
	Descriptor int

	files   []int
	control [unix.SizeofCmsghdr + 4*MostFiles]byte
}

func (s *Socket) Read(data []byte) (int, error) {
	n, controlBytes, flags, _, err := unix.Recvmsg(s.Descriptor, data, s.control[:], unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(s.control[:controlBytes])
	for _, message := range messages {
		files, _ := unix.ParseUnixRights(&message) // Any other kind brings no files.
		s.files = append(s.files, files...)
	}
	if len(s.files) > MostFiles || flags&unix.MSG_CTRUNC != 0 {
		return 0, fmt.Errorf("QEMU sent more than %d descriptors at once", MostFiles)
	}
	return n, err
}

// Send is for a socket that has room, and so cannot be interrupted.
func (s *Socket) Send(message []byte) error {
	_, err := unix.SendmsgN(s.Descriptor, message, nil, nil, unix.MSG_NOSIGNAL)
	return err
}

// Files counts the descriptors that wait.
func (s *Socket) Files() int { return len(s.files) }

// TakeFiles uses and closes the oldest descriptors.
func (s *Socket) TakeFiles(count int, use func(i, descriptor int) error) (err error) {
	if count > len(s.files) {
		return fmt.Errorf("QEMU sent %d descriptors with a message that needs %d", len(s.files), count)
	}
	for i, descriptor := range s.files[:count] {
		err = errors.Join(err, use(i, descriptor), unix.Close(descriptor))
	}
	s.files = s.files[count:]
	return err
}

// DropFiles closes those that wait.
func (s *Socket) DropFiles() {
	_ = s.TakeFiles(len(s.files), func(int, int) error { return nil }) // They were never used.
}

// UnlessHungUp gives nil for the errors that only say that the other end has gone.
func UnlessHungUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return nil
	}
	return err
}
