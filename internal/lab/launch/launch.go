// Package launch starts a plugin as a process of this machine.
package launch

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pluginrpc"
)

const (
	// unknownTimeout is for a program that may be no plugin at all, and may never answer.
	unknownTimeout = 5 * time.Second
	// DescribeTimeout allows for a plugin on a slow disk, or on a machine that is busy.
	DescribeTimeout = time.Minute
)

// A Plugin is a plugin process on this machine.
type Plugin struct {
	*grpc.ClientConn
	Manifest *wire.Manifest
	Stderr   *tail.Buffer
	process  *localRunner
	client   *plugin.Client
}

var pluginName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// CheckPluginName refuses a name that could not be a label and a folder.
func CheckPluginName(name string) error {
	if !pluginName.MatchString(name) {
		return fmt.Errorf("%q is no name for a plugin: use up to 64 lower-case letters, digits, - and _, and begin "+
			"with a letter or digit", name)
	}
	return nil
}

// Start runs a plugin until ctx ends or it is closed. It inherits the files, from descriptor 3 on.
func Start(ctx context.Context, path string, files ...*os.File) (*Plugin, error) {
	return startWithin(ctx, DescribeTimeout, path, files)
}

// StartUnknown is [Start] for a program that has not yet shown itself to be a plugin.
func StartUnknown(ctx context.Context, path string) (*Plugin, error) {
	isGoPlugin := func(module *debug.Module) bool { return module.Path == "github.com/hashicorp/go-plugin" }
	if build, err := buildinfo.ReadFile(path); err == nil && slices.ContainsFunc(build.Deps, isGoPlugin) {
		return Start(ctx, path)
	}
	return startWithin(ctx, unknownTimeout, path, nil)
}

func startWithin(ctx context.Context, timeout time.Duration, path string, files []*os.File) (p *Plugin, err error) {
	p = &Plugin{Stderr: &tail.Buffer{}}
	p.process = newLocalRunner(ctx, path, files, p.Stderr)
	timer := time.AfterFunc(timeout, p.process.Cancel)
	p.client, p.ClientConn, err = pluginrpc.Connect(Through(p.process, &p.process.command.Env))
	if err == nil {
		if p.Manifest, err = wire.NewPluginClient(p).Describe(p.process.life, &wire.DescribeRequest{}); err != nil {
			err = fmt.Errorf("it gave no manifest: %s", status.Convert(err).Message())
		}
	}
	late := !timer.Stop()
	// We connect only once, and a plugin that is killed would leave its socket behind.
	p.process.removeSocket()
	if err == nil && !late {
		return p, nil
	}
	p.Close()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("start %s: %w", path, ctx.Err())
	}
	if late {
		err = fmt.Errorf("it did not answer within %s", timeout)
	} else if cause := p.process.whyNoHandshake(); cause != nil {
		err = cause
	}
	if said := strings.TrimSpace(tail.Lines(p.Stderr.Take(), 20)); said != "" {
		err = fmt.Errorf("%w\n%.2000s", err, said)
	}
	return nil, fmt.Errorf("%s is no plugin for this rdmacheck: %w", path, err)
}

// Pid is that of the process.
func (p *Plugin) Pid() int { return p.process.command.Process.Pid }

// Done is closed when the process has ended.
func (p *Plugin) Done() <-chan struct{} { return p.process.Ended }

// Exited reports whether it has.
func (p *Plugin) Exited() bool { return p.client.Exited() }

// Close kills first, because go-plugin would wait for ever on a frozen plugin.
func (p *Plugin) Close() {
	p.process.Cancel()
	p.client.Kill()
}

// ReadManifest runs a plugin on this machine, just long enough to describe itself.
func ReadManifest(ctx context.Context, path string) (*wire.Manifest, error) {
	p, err := StartUnknown(ctx, path)
	if err != nil {
		return nil, err
	}
	p.Close()
	err = CheckPluginName(p.Manifest.GetName())
	if err == nil && p.Manifest.GetProvider() == "" {
		err = errors.New("it names no provider")
	}
	if err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", path, err)
	}
	return p.Manifest, nil
}
