// Command twoguests stands in for a lab in tests: two guests with a software driver and sshd, which
// are linked only to each other. It writes DIR/ssh_config for the hosts a and b, prints a line,
// and runs until its input ends.
//
//	twoguests AGENT PLUGIN DIR
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/tools/borrowed"
)

//go:embed setup.sh
var setup string

const commonConfig = `Host *
  HostName 127.0.0.1
  HostKeyAlias guest
  IdentityFile %q
  IdentitiesOnly yes
  UserKnownHostsFile %q
`

type rig struct {
	agent, plugin, sshd, dir string
	manifest                 *wire.Manifest
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: twoguests AGENT PLUGIN DIR")
	}
	r := &rig{agent: os.Args[1], plugin: os.Args[2], dir: os.Args[3]}
	if err := r.run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (r *rig) run(ctx context.Context) (err error) {
	r.manifest, err = launch.ReadManifest(ctx, r.plugin)
	if err != nil {
		return err
	}
	if r.sshd, err = borrowed.SSHD(ctx); err != nil {
		return err
	}
	for _, key := range []string{"host_key", "user_key"} {
		keygen := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(r.dir, key))
		if output, err := keygen.CombinedOutput(); err != nil {
			return fmt.Errorf("ssh-keygen: %w\n%s", err, output)
		}
	}
	hostKey, err := os.ReadFile(filepath.Join(r.dir, "host_key.pub"))
	if err != nil {
		return err
	}
	var config string
	booted := make(chan error)
	for i, name := range []string{"a", "b"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		config += fmt.Sprintf("Host %s\n  Port %d\n", name, listener.Addr().(*net.TCPAddr).Port)
		go func() { booted <- r.serve(ctx, i+1, listener) }()
	}
	config += fmt.Sprintf(commonConfig, filepath.Join(r.dir, "user_key"), filepath.Join(r.dir, "known_hosts"))
	err = errors.Join(<-booted, <-booted,
		os.WriteFile(filepath.Join(r.dir, "known_hosts"), append([]byte("guest "), hostKey...), 0o644),
		os.WriteFile(filepath.Join(r.dir, "ssh_config"), []byte(config), 0o644))
	if err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// serve boots a guest, and from then on gives each connection an sshd in it.
func (r *rig) serve(ctx context.Context, number int, listener net.Listener) error {
	manifest := proto.CloneOf(r.manifest)
	manifest.Modules = append(manifest.Modules, &wire.Module{Name: "virtio_net"})
	// Each sends its frames to the other's socket, and so neither has to be there first.
	socket := func(number int) string { return filepath.Join(r.dir, fmt.Sprint("link", number)) }
	vm, err := target.Prepare(ctx, target.Config{
		Kernel: image.Stock, Agent: r.agent, Plugin: r.plugin, Manifest: manifest, Progress: os.Stderr,
		Parts: target.Parts{HostRoot: true, NoPlugin: true, Clients: true},
		QEMUArguments: []string{
			"-netdev", fmt.Sprintf("dgram,id=link,local.type=unix,local.path=%s,remote.type=unix,remote.path=%s",
				socket(number), socket(3-number)),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=link,romfile=,speed=1000,duplex=full,mac=02:00:00:00:00:%02d",
				number),
		},
	})
	if err != nil {
		return err
	}
	guest, err := vm.Boot(ctx)
	if err != nil {
		return err
	}
	shell := func(script string, arguments ...string) *agentpb.Command {
		return &agentpb.Command{Argv: append([]string{"sh", "-ec", script, "sh"}, arguments...),
			Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, HostDir: "/"}
	}
	var complaints bytes.Buffer
	process, err := guest.Start(ctx, shell(setup, fmt.Sprint(number), manifest.GetLinkType(), r.dir),
		&complaints, &complaints)
	if err != nil {
		return err
	}
	<-process.Done()
	if !proto.Equal(process.Exit(), &agentpb.Exit{}) {
		return fmt.Errorf("set up guest %d: %s\n%s", number, process.Exit(), &complaints)
	}
	// The agent would kill all that is left in sshd's cgroup, and so hide what a real machine is left with.
	sshd := shell(`echo $$ >/sys/fs/cgroup/logins/cgroup.procs; exec "$1" -i -e -f /run/sshd_config`, r.sshd)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go relay(ctx, guest, sshd, conn)
		}
	}()
	return nil
}

func relay(ctx context.Context, guest *target.Node, sshd *agentpb.Command, conn net.Conn) {
	defer conn.Close()
	process, err := guest.Start(ctx, sshd, conn, os.Stderr)
	if err != nil {
		log.Print(err)
		return
	}
	go process.Feed(conn)
	<-process.Done()
}
