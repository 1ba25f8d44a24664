package settings

import (
	"cmp"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
)

// whereOf runs in a folder that has etc/ssh, and etc/lab.yaml with the settings.
func whereOf(t *testing.T, settings string, words ...string) (*Where, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	NewWithT(t).Expect(cmp.Or(os.Mkdir("etc", 0o700), os.WriteFile("etc/ssh", nil, 0o600),
		os.WriteFile("etc/lab.yaml", []byte("version: 1\n"+settings), 0o600))).To(Succeed())
	w, flags := &Where{DefaultTargets: []string{Model}}, pflag.NewFlagSet("", pflag.ContinueOnError)
	w.AddFlags(flags)
	w.AddMachineFlags(flags)
	if settings != "" {
		words = append(words, "--config", "etc/lab.yaml")
	}
	if err := flags.Parse(words); err != nil {
		return nil, err
	}
	return w, w.Check()
}

const twoMachines = `target: {machine: "ssh://a", device: acme0, port: "2", gid_index: 3}
peer: {machine: "ssh://b", device: -x y, mtu: 512}
dedicated: true
ssh_config: ssh
`

func TestFlagsWinOverTheConfigAndARerunNeedsNoFile(t *testing.T) {
	g := NewWithT(t)
	w, err := whereOf(t, twoMachines, "--gid-index", "0", "--peer-port", "1", "--peer-mtu", "2048")
	g.Expect(err).NotTo(HaveOccurred())
	ends := w.Endpoints("agent", "plugin")
	g.Expect(ends).To(HaveExactElements(
		And(HaveField("Address.String()", "ssh://a"),
			HaveField("Settings", fabric.Settings{Device: "acme0", Port: 2, GIDIndex: new(uint32(0))})),
		And(HaveField("Address.String()", "ssh://b"),
			HaveField("Settings", fabric.Settings{Device: "-x y", Port: 1, MTU: 2048}),
			HaveField("SSHConfig", "etc/ssh"))))

	again, err := whereOf(t, "", append(w.MachineWords(), "--target", w.Targets[0])...)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(again.Endpoints("agent", "plugin")).To(Equal(ends))
	g.Expect(again.Dedicated()).To(BeTrue())

	g.Expect(whereOf(t, twoMachines, "--dedicated=false")).To(HaveField("Dedicated()", false))
	g.Expect(whereOf(t, twoMachines, "--target", "host")).To(HaveField("Targets", []string{"host"}))
	g.Expect(whereOf(t, twoMachines, "--target", "model")).
		To(And(HaveField("HasMachine()", false), HaveField("Peer()", "")))
	g.Expect(whereOf(t, "", "--peer", "model")).To(HaveField("Peer()", "model"))
	g.Expect(whereOf(t, "ssh_config: ~/etc/ssh", "--target", "ssh://a")).To(HaveField("HasMachine()", true))
}

func TestAConfigCallsDedicatedOnlyTheMachinesThatItNames(t *testing.T) {
	for flags, want := range map[string]bool{
		"": true, "--target ssh://a": true, "--target ssh://b --peer ssh://a": true,
		"--target ssh://c --dedicated": true,
		"--target ssh://c":             false, "--peer ssh://c": false,
	} {
		NewWithT(t).Expect(whereOf(t, twoMachines, strings.Fields(flags)...)).To(HaveField("Dedicated()", want), flags)
	}
	NewWithT(t).Expect(whereOf(t, "dedicated: true", "--target", "host")).To(HaveField("Dedicated()", true))
}

func TestSettingsThatCannotHoldAreRefused(t *testing.T) {
	for _, test := range [][3]string{
		{"--target host --port 0", "", "the target's port is 0"},
		{"--target host --port -1", "", "whole number"},
		{"--target host --peer host --peer-gid-index 256", "", "the peer's GID index is 256"},
		{"--target host", "target: {mtu: 1500}", "config etc/lab.yaml: the target's MTU is 1500"},
		{"--target host", "target:\n  gid-index: 1", "line 3: field gid-index not found"},
		{"--target host", strings.Repeat("#", 64<<10), "over the limit of 64 KiB"},
		{"--target host", "target: {gid_index: 1.5}", `line 2: "1.5" is not a whole number`},
		{"--target lab", "", `"lab"`},
		{"--target=", "", `""`},
		{"--target host,ssh://a", "", "one real machine"},
		{"--target vm --device acme0", "", "--device goes with --target host"},
		{"", "target: {device: acme0}", "is about real machines"},
		{"", "target: {machine: model, device: acme0}", "is about real machines"},
		{"--target host --peer-port 1", "", "no --peer"},
		{"--target host,model --peer host", "", "--peer goes with one target"},
		{"--target host --peer model", "", "neither host nor ssh://"},
		{"--target ssh://a --ssh-config missing", "", "no such file"},
		{"--target ssh://a --ssh-config a;id", "", "to a shell"},
		{"--target ssh://a", "ssh_config: a -oProxyCommand=id", "to a shell"},
		{"--target host --rdma-core a", "", "a real machine runs what it has"},
	} {
		t.Run(test[2], func(t *testing.T) {
			_, err := whereOf(t, test[1], strings.Fields(test[0])...)
			NewWithT(t).Expect(err).To(MatchError(ContainSubstring(test[2])))
		})
	}
}
