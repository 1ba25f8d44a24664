package target

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// socketPair returns two blocking stream sockets.
func socketPair() (ours, theirs *os.File, err error) {
	sockets, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(sockets[0]), "socket"), os.NewFile(uintptr(sockets[1]), "socket"), nil
}

// agentChannel returns our connection to an agent, and the end to give to the process that leads to it.
func agentChannel() (channel net.Conn, theirs *os.File, err error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer ours.Close()
	if channel, err = net.FileConn(ours); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return channel, theirs, nil
}
