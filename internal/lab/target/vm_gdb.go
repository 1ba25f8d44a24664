package target

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kballard/go-shellquote"
	"google.golang.org/grpc"
)

//go:embed vm_gdb.py
var gdbScript []byte

// A debugger is the way into one guest's kernel. Whoever reaches QEMU's socket commands QEMU too, so that is in a
// folder which only this user can enter.
type debugger struct {
	dir string
	// invited says that the guest may stand still for any time.
	invited bool
}

func newDebugger() (*debugger, error) {
	dir, err := os.MkdirTemp("", "rdmacheck-gdb-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for gdb's socket: %w", err)
	}
	d := &debugger{dir: realPath(dir)}
	if len(d.socket()) >= len(syscall.RawSockaddrUnix{}.Path) {
		d.close()
		return nil, fmt.Errorf("%s is too long for gdb's socket; set TMPDIR to a shorter path", d.socket())
	}
	return d, nil
}

func (d *debugger) socket() string { return filepath.Join(d.dir, "socket") }

func (d *debugger) arguments() []string {
	return []string{"-chardev", "socket,id=gdb,server=on,wait=off,path=" + qemuValue(d.socket()), "-gdb", "chardev:gdb"}
}

// close does nothing for a nil debugger.
func (d *debugger) close() {
	if d != nil {
		_ = os.RemoveAll(d.dir)
	}
}

// inviteDebugger stops a guest whose agent runs, until a debugger lets it go on. Only by then can a kernel that
// comes with no symbols name its own, and no driver has been loaded yet.
func (n *Node) inviteDebugger(vm *VM) error {
	d := n.debugger
	if d == nil {
		return nil
	}
	const mostSymbolBytes = 256 << 20
	ctx, cancel := n.deadline(n.scale(ModuleTime))
	defer cancel()
	symbols, err := n.Agent.KernelSymbols(ctx, nil, grpc.MaxCallRecvMsgSize(mostSymbolBytes))
	if err != nil {
		return fmt.Errorf("--gdb needs the kernel's symbols, and so CONFIG_KALLSYMS: %w", withoutStatus(err))
	}
	script, err := d.writeFiles(vm, symbols.GetText())
	if err == nil {
		err = d.stopGuest(n.scale(callTimeout))
	}
	if err != nil {
		return fmt.Errorf("prepare for gdb: %w", err)
	}
	d.invited = true
	_, _ = fmt.Fprintf(vm.Config.Progress, "The guest waits for a debugger, with its driver not yet loaded. "+
		"In another terminal, run\n    %s\nand set breakpoints, in any module too. Then give `continue`.\n",
		shellquote.Join("gdb", "-q", "-x", script))
	return nil
}

// writeFiles returns the path of the script, which finds the rest beside itself.
func (d *debugger) writeFiles(vm *VM, kallsyms []byte) (script string, err error) {
	modules, err := vm.Kernel.ModuleFiles()
	if err != nil {
		return "", err
	}
	paths := map[string]string{}
	for name, module := range modules {
		paths[name] = realPath(module.Debug)
	}
	vmlinux := vm.Kernel.Vmlinux()
	if vmlinux != "" {
		vmlinux = realPath(vmlinux)
	}
	guest, err := json.Marshal(struct {
		Vmlinux string            `json:"vmlinux"`
		Modules map[string]string `json:"modules"`
	}{vmlinux, paths})
	script = filepath.Join(d.dir, "attach.py")
	return script, errors.Join(err, os.WriteFile(script, gdbScript, 0o600),
		os.WriteFile(filepath.Join(d.dir, "guest.json"), guest, 0o600),
		os.WriteFile(filepath.Join(d.dir, "kallsyms"), kallsyms, 0o600))
}

// stopGuest attaches and hangs up. QEMU stops a guest for a debugger that comes, and resumes it only when told to.
func (d *debugger) stopGuest(timeout time.Duration) error {
	conn, err := net.Dial("unix", d.socket())
	if err != nil {
		return err
	}
	defer conn.Close()
	const whyStopped = "$?#3f"
	if _, err = io.WriteString(conn, whyStopped); err == nil {
		_ = conn.SetDeadline(time.Now().Add(timeout))
		_, err = bufio.NewReader(conn).ReadString('#')
	}
	return err
}
