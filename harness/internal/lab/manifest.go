package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/rdmacheck/rdmacheck/harness/internal/pluginrpc"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const describeTimeout = 15 * time.Second

// ReadManifest runs a plugin on this machine, just long enough to describe itself.
func ReadManifest(ctx context.Context, path string) (*wire.Manifest, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, path)
	// A plugin ignores Ctrl-C and does not watch its parent.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	client, conn, err := pluginrpc.Connect(&plugin.ClientConfig{Cmd: command, StartTimeout: describeTimeout})
	defer client.Kill()
	var manifest *wire.Manifest
	if err == nil {
		manifest, err = wire.NewPluginClient(conn).Describe(ctx, &wire.DescribeRequest{})
	}
	if err == nil && (manifest.GetName() == "" || manifest.GetProvider() == "") {
		err = errors.New("its manifest lacks a name or a provider")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is no plugin for this rdmacheck: %w", path, err)
	}
	return manifest, nil
}
