package qemuproxy

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// A socket blocks its thread, since the guest's CPU would wait for Go's poller too.
// It queues the descriptors that come with the bytes.
type socket struct {
	descriptor int
	files      []int
	control    [128]byte
}

func (s *socket) Read(data []byte) (int, error) {
	n, controlBytes, _, _, err := unix.Recvmsg(s.descriptor, data, s.control[:], unix.MSG_CMSG_CLOEXEC)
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
	return n, err
}

// send is for a socket that has room, and so cannot be interrupted.
func (s *socket) send(message []byte) error {
	_, err := unix.SendmsgN(s.descriptor, message, nil, nil, unix.MSG_NOSIGNAL)
	return err
}

// takeFiles uses and closes the oldest descriptors.
func (s *socket) takeFiles(count int, use func(i, descriptor int) error) (err error) {
	if count > len(s.files) {
		return fmt.Errorf("QEMU sent %d descriptors with a message that needs %d", len(s.files), count)
	}
	for i, descriptor := range s.files[:count] {
		err = errors.Join(err, use(i, descriptor), unix.Close(descriptor))
	}
	s.files = s.files[count:]
	return err
}
