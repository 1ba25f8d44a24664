package settings

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func parse(t *testing.T, words ...string) *Settings {
	t.Helper()
	s, flags := &Settings{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	s.AddFlags(flags)
	NewWithT(t).Expect(flags.Parse(words)).To(Succeed())
	return s
}

func TestEachMistakeIsTheUsersAndIsNamed(t *testing.T) {
	for words, says := range map[string]string{
		"--target ssh://a;b":              "a host is",
		"--kernel 2.6":                    `unknown kernel "2.6"`,
		"--kernel stock":                  "--kernel goes with --target vm",
		"--target ssh://a --kernel stock": "a real machine runs what it has",
		"--module a.ko":                   "the model runs no real code",
		"--target vm --module /bin/true":  "--module: /bin/true is no kernel module",
		"--target vm --rdma-core /bin":    "--rdma-core: /bin has no libibverbs.so.1",
		"--target vm --defect a":          "--defect goes with --target model",
		"--known absent.yaml":             "absent.yaml: no such file",
		"--known /dev/zero":               "over the limit",
		"--device-variant old":            "--device-variant goes with --target vm",
		"--shard 1/2":                     "--shard needs --seed",
	} {
		err := parse(t, strings.Fields(words)...).Check(1)
		NewWithT(t).Expect(err).To(And(MatchError(ContainSubstring(says)), Satisfy(usage.Is)), words)
	}
}

func TestAValueThatAFlagCannotTakeIsRefused(t *testing.T) {
	for word, says := range map[string]string{
		"--seed=minus": "whole number", "--seed=9007199254740992": "2^53-1", "--repeat=0": "from 1 to 10000",
		"--shard=2": "it takes I/N", "--shard=1/2/3": "it takes I/N", "--shard=0/2": "numbered from 1 to 2",
		"--shard=3/2": "numbered from 1 to 2", "--shard=1/0": "from 1 to 10000 parts",
		"--shard=1/1000000": "10000 parts",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		new(Settings).AddFlags(flags)
		NewWithT(t).Expect(flags.Parse([]string{word})).To(MatchError(ContainSubstring(says)), word)
	}
}

func TestTheWordsOfARerunHaveWhatItsTargetNeeds(t *testing.T) {
	g, s := NewWithT(t), parse(t, "--target=model,vm,ssh://a", "--mtu=512", "--kernel=debug", "--strict")
	g.Expect(s.Check(7)).To(Succeed())
	for target, want := range map[string]string{
		Model: "--seed 7 --strict", VM: "--seed 7 --kernel debug --strict", "ssh://a": "--seed 7 --mtu 512 --strict",
	} {
		g.Expect(strings.Join(s.Words(target), " ")).To(Equal(want))
	}
}

func TestAReplayGoesWhereItsFindingWasMadeButNoFileChoosesWhatRunsHere(t *testing.T) {
	g := NewWithT(t)
	made := parse(t, "--kernel=debug", "--module=/a.ko").ReplayStack(report.Stack{Plugin: "acme", Target: VM})
	s := parse(t)
	g.Expect(s.Like(made)).To(Succeed())
	g.Expect(slices.Concat(s.Plugins, s.Targets, s.GuestWords())).
		To(HaveExactElements("acme", VM, "--kernel", "debug", "--module", "/a.ko"))
	s = parse(t, "--kernel=stock")
	g.Expect(s.Like(made)).To(Succeed())
	g.Expect(s.GuestWords()).To(HaveExactElements("--kernel", "stock"))

	tree := t.TempDir()
	g.Expect(os.CopyFS(tree, fstest.MapFS{"CMakeLists.txt": {}, "libibverbs/CMakeLists.txt": {}})).To(Succeed())
	for says, stack := range map[string]*replayfile.Stack{
		"give --plugin":    {Plugin: "./acme", Target: Model},
		"give --target":    {Plugin: "acme", Target: "ssh"},
		"give --kernel":    {Plugin: "acme", Target: VM, Kernel: "/a/tree"},
		"give --rdma-core": {Plugin: "acme", Target: VM, Kernel: "stock", RdmaCoreDir: tree},
	} {
		g.Expect(parse(t).Like(stack)).To(MatchError(ContainSubstring(says)))
	}
}

func TestTheVariantsOfADeviceReachARerunAndAReplay(t *testing.T) {
	g, s := NewWithT(t), parse(t, "--target=vm", "--device-variant=old,no-xrc", "--device-variant=old")
	g.Expect(s.Check(7)).To(Succeed())
	g.Expect(s.Words(VM)).To(ContainElements("--device-variant", "no-xrc,old"))
	made := s.ReplayStack(report.Stack{Plugin: "acme", Target: VM, DeviceVariants: []string{"old"}})
	for words, want := range map[string]string{
		"": "old", "--device-variant=wide": "wide", "--device-variant=none": "", "--target=model": "", "--plugin=b": "",
	} {
		s = parse(t, strings.Fields(words)...)
		g.Expect(s.Like(made)).To(Succeed())
		g.Expect(strings.Join(s.GuestOptions.DeviceVariants, ",")).To(Equal(want), words)
	}
}
