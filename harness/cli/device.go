package cli

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

type deviceOptions struct {
	plugin, socket, memory string
	transport              adapter.Transport
	variants               []string
}

func deviceCommand() *cobra.Command {
	var o deviceOptions
	command := &cobra.Command{
		Use:   "device --plugin NAME (--socket PATH | -- QEMU ARGUMENT...)",
		Short: "Serve an emulated adapter to a VM of your own",
		Long: "Serve an emulated adapter to a VM of your own, and log what a correct driver never does to it.\n\n" +
			"With --socket, print the arguments for QEMU 10.1 or later, and serve each that connects\n" +
			"until Ctrl-C. With a QEMU command, run that with the arguments added, and exit as it does.\n" +
			"That also works with an older QEMU, whose guest then has one CPU.",
		RunE: func(command *cobra.Command, argv []string) error { return serveDevice(command.Context(), o, argv) },
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&o.plugin, "plugin", "", "the plugin, by `name` or by the path of its binary")
	flags.StringVar(&o.socket, "socket", "", "listen for vfio-user at this `path`")
	flags.StringVar(&o.memory, "memory", "1G", "the `size` of the guest's RAM, which QEMU shares with the adapter")
	settings.AddTransportFlag(flags, &o.transport)
	settings.AddVariantFlag(flags, &o.variants)
	return command
}

func (o deviceOptions) check(argv []string) error {
	switch {
	case o.plugin == "":
		return usage.Errorf("give --plugin, with one that emulates a device")
	case (o.socket == "") == (len(argv) == 0):
		return usage.Errorf("give either --socket PATH, or a QEMU command after --")
	case o.socket != "" && o.transport == adapter.Proxy:
		return usage.Errorf("QEMU's proxy cannot connect to a socket; give the QEMU command after -- instead")
	case !regexp.MustCompile(`^[1-9]\d{0,6}[MG]$`).MatchString(o.memory):
		return usage.Errorf("--memory takes a size such as 512M or 4G, and not %q", o.memory)
	}
	return nil
}

func serveDevice(ctx context.Context, o deviceOptions, argv []string) error {
	if err := o.check(argv); err != nil {
		return err
	}
	plugins, err := loadPlugins(ctx, []string{o.plugin}, installed(pluginPrefix))
	if err != nil {
		return err
	}
	manifest := plugins[0].Manifest
	if !manifest.GetEmulates() {
		return usage.Errorf("the plugin %s emulates no device", manifest.GetName())
	}
	if err := adapter.CheckVariants(manifest, o.variants); err != nil {
		return err
	}
	outliveReaders()
	server := adapter.Server{Plugin: plugins[0].Path, Variants: o.variants, Memory: o.memory,
		Log: log.New(printable{}, "", log.Ltime)}
	if o.socket == "" {
		return runQEMU(ctx, server, manifest, o.transport, argv)
	}
	if _, err := adapter.Choose(adapter.VFIOUser, true, manifest); err != nil {
		return err
	}
	listener, err := adapter.Listen(o.socket)
	if err != nil {
		return usage.Wrap("--socket: ", err)
	}
	defer func() { _ = listener.Close() }()
	server.Log.Printf("Serving %s. Add these arguments to QEMU 10.1 or later:", manifest.GetName())
	fmt.Println(quoted(server.Arguments(listener)))
	if qemu, err := target.FindQEMU(ctx); err == nil && !qemu.HasVFIOUser {
		server.Log.Printf("%s (%s) has no vfio-user-pci. For that one, give its command after -- in place of --socket.",
			qemu.Path, qemu.Version)
	}
	return server.Serve(ctx, listener)
}

// quoted keeps JSON readable, which shellquote would fill with backslashes.
func quoted(arguments []string) string {
	for i, word := range arguments {
		if shellquote.Join(word) != word {
			arguments[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(arguments, " ")
}

func runQEMU(ctx context.Context, server adapter.Server, plugin *wire.Manifest, wanted adapter.Transport,
	argv []string) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return usage.Wrap("", err)
	}
	qemu, err := target.AskQEMU(ctx, path)
	if err != nil {
		return usage.Wrap("", err)
	}
	transport, err := adapter.Choose(wanted, qemu.HasVFIOUser, plugin)
	if err != nil {
		return err
	}
	ended, err := server.Run(ctx, transport, argv)
	switch {
	case err != nil:
		return err
	case ended.Exited():
		return exitStatus(ended.ExitCode())
	case transport == adapter.Proxy && ctx.Err() == nil:
		return fmt.Errorf("QEMU ended (%s). Without KVM, its proxy may need -machine microvm,pcie=on", ended)
	}
	return fmt.Errorf("QEMU ended (%s)", ended)
}

// printable is standard error, for text that a guest has had a hand in.
type printable struct{}

func (printable) Write(text []byte) (int, error) {
	_, err := os.Stderr.WriteString(report.Printable(string(text)))
	return len(text), err
}
