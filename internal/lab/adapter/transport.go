package adapter

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

// A Transport is how QEMU reaches an adapter.
type Transport string

// The transports.
const (
	VFIOUser Transport = "vfio-user"
	// Proxy is sound with only one CPU thread.
	Proxy Transport = "proxy"
)

// firstInherited is the descriptor of a child's first extra file.
const firstInherited = 3

// Choose returns the wanted transport, or the best that both ends have if none is wanted.
func Choose(wanted Transport, qemuHasVFIOUser bool, plugin *wire.Manifest) (Transport, error) {
	switch {
	case wanted != Proxy && qemuHasVFIOUser && plugin.GetServesVfioUser():
		return VFIOUser, nil
	case wanted != VFIOUser:
		return Proxy, nil
	case !qemuHasVFIOUser:
		return "", usage.Errorf("--transport vfio-user needs a QEMU with vfio-user-pci, which came with 10.1")
	}
	return "", usage.Errorf("the plugin %s knows only QEMU's proxy; build it with this rdmacheck for vfio-user",
		plugin.GetName())
}

// Arguments are QEMU's, beside [SharedMemory]. It has inherited the files of [Start], from a descriptor on.
func (t Transport) Arguments(descriptor int) []string {
	if t == VFIOUser {
		return socketArguments(fmt.Sprint("/dev/fd/", descriptor))
	}
	return []string{"-device", fmt.Sprint("x-pci-proxy-dev,id=rdmacheck,fd=", descriptor),
		"-chardev", fmt.Sprint("socket,id=rdmacheck-qtest,fd=", descriptor+1),
		"-object", "qtest,id=qtest,chardev=rdmacheck-qtest,log=none"}
}

// SharedMemory has QEMU keep the guest's RAM where another process can map it: in a file, or if that is empty in
// one of its own.
func SharedMemory(size, file string) []string {
	backend := "memory-backend-memfd"
	if file != "" {
		backend = "memory-backend-file,mem-path=" + file
	}
	return []string{"-object", backend + ",id=rdmacheck-ram,share=on,size=" + size,
		"-machine", "memory-backend=rdmacheck-ram"}
}

// socketArguments raise QEMU's patience from 5 s. After that it makes up a read's value, and the driver gets the blame.
func socketArguments(path string) []string {
	quoted, _ := json.Marshal(path) // Any string can be.
	return []string{"-device",
		fmt.Sprintf(`{"driver":"vfio-user-pci","socket":{"type":"unix","path":%s},"x-msg-timeout":60000}`, quoted)}
}

// sockets returns the adapter's ends and QEMU's, also beside an error.
func (t Transport) sockets() (ours, forQEMU []*os.File, err error) {
	if t == VFIOUser {
		listener, name, err := unnamedListener()
		return []*os.File{listener}, []*os.File{name}, err
	}
	for range 2 {
		one, other, err := SocketPair()
		if err != nil {
			return ours, forQEMU, err
		}
		ours, forQEMU = append(ours, one), append(forQEMU, other)
	}
	return ours, forQEMU, nil
}

// SocketPair returns two blocking stream sockets.
func SocketPair() (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return socketFile(pair[0]), socketFile(pair[1]), nil
}

func socketFile(descriptor int) *os.File { return os.NewFile(uintptr(descriptor), "socket") }

// unnamedListener returns a socket and its unlinked node. QEMU insists on connecting to a path, and can
// take /dev/fd/N for one. So nobody else can connect, nothing is left behind, and TMPDIR may be long.
func unnamedListener() (listener, node *os.File, err error) {
	dir, err := os.MkdirTemp("", "rdmacheck-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	folder, err := os.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	defer folder.Close()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	path := fmt.Sprintf("/dev/fd/%d/socket", folder.Fd())
	if err = errors.Join(unix.Bind(socket, &unix.SockaddrUnix{Name: path}), unix.Listen(socket, 1)); err == nil {
		node, err = os.OpenFile(path, unix.O_PATH, 0)
	}
	return socketFile(socket), node, err
}
