package adapter

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

// Listen makes a socket for [Server.Serve], which goes when it is closed. It replaces nothing.
func Listen(path string) (*net.UnixListener, error) {
	// QEMU may run in another folder.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if most := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, usage.Errorf("%s has %d bytes, and a socket's path can have %d", path, len(path), most)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, whyTaken(path)
	} else if errno, is := errors.AsType[unix.Errno](err); is {
		return nil, usage.Errorf("cannot make the socket %s: %w", path, errno)
	}
	return listener, err
}

func whyTaken(path string) error {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return usage.Errorf("%s exists, and is no socket", path)
	}
	// A datagram socket is turned away by a listener without troubling it, and with another error than by none.
	probe, err := net.Dial("unixgram", path)
	switch {
	case err == nil:
		_ = probe.Close()
	case errors.Is(err, unix.ECONNREFUSED):
		return usage.Errorf("%s is a stale socket, on which nothing listens; remove it with: %s", path,
			shellquote.Join("rm", path))
	case !errors.Is(err, unix.EPROTOTYPE):
		return usage.Errorf("%s is taken: %w", path, err)
	}
	return usage.Errorf("%s is busy: another process listens there; end that, or give another path", path)
}
