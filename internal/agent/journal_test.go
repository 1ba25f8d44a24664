package agent

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// fakeDebugfs has the settings for fault injection as a kernel boots with them.
func fakeDebugfs(g *WithT, root string) {
	for _, i := range injectors {
		g.Expect(os.Mkdir(root+"/"+i.dir, 0o755)).To(Succeed())
		for name, value := range map[string]string{
			"ignore-gfp-wait": "Y", "ignore-gfp-highmem": "Y", "min-order": "1", "verbose": "2", "times": "1",
			"stacktrace-depth": "32",
			"reject-start":     "0x0000000000000000", "reject-end": "0x0000000000000000",
		} {
			g.Expect(write(root+"/"+i.dir+"/"+name, value+"\n")).To(Succeed())
		}
	}
}

func contents(g *WithT, root string) map[string]string {
	files := map[string]string{}
	g.Expect(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		files[path] = readAttribute(path)
		return err
	})).To(Succeed())
	return files
}

func newJournal(g *WithT, dir string) *journal {
	g.Expect(os.Mkdir(dir, 0o700)).To(Succeed())
	j, err := takeJournal(dir)
	g.Expect(err).NotTo(HaveOccurred())
	return j
}

func TestTheSettingsForFaultInjectionAreRestored(t *testing.T) {
	for name, end := range map[string]func(j *journal, prefix string) error{
		"by the agent": func(j *journal, _ string) error { return j.close(t.Context()) },
		"by the next run, if all was killed": func(j *journal, prefix string) error {
			_ = j.lock.Close()
			return closeAbandoned(t.Context(), prefix)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, root, run := NewWithT(t), t.TempDir(), t.TempDir()
			fakeDebugfs(g, root)
			before, a := contents(g, root), &agent{changes: newJournal(g, run+"/ours-1")}
			g.Expect(a.tuneInjectors(root)).To(Succeed())
			g.Expect(a.changes.set(root+"/failslab/verbose", "1")).To(Succeed())
			g.Expect(write(root+"/failslab/times", "0\n")).To(Succeed())

			g.Expect(closeAbandoned(t.Context(), run+"/ours-")).To(Succeed())
			g.Expect(contents(g, root)).To(HaveKeyWithValue(root+"/failslab/ignore-gfp-wait", "N"),
				"a run that is under way keeps its settings")

			g.Expect(end(a.changes, run+"/ours-")).To(Succeed())
			g.Expect(contents(g, root)).To(Equal(before))
			g.Expect(os.ReadDir(run)).To(BeEmpty())
		})
	}
}

func TestAChangeThatCannotBeNotedIsNotMade(t *testing.T) {
	g, setting := NewWithT(t), t.TempDir()+"/setting"
	g.Expect(write(setting, "1\n")).To(Succeed())
	g.Expect((&journal{dir: t.TempDir() + "/gone"}).set(setting, "2")).NotTo(Succeed())
	g.Expect(readAttribute(setting)).To(Equal("1"))
}

func TestUndoingKeepsToItsScopeAndGoesOnAfterAFailure(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	j := newJournal(g, t.TempDir()+"/journal")
	g.Expect(j.mkdir(forFixture, root+"/fixture")).To(Succeed())
	g.Expect(j.mkdir(forRun, root+"/run")).To(Succeed())
	g.Expect(j.symlink(forFixture, root, root+"/fixture/link")).To(Succeed())
	g.Expect(j.note(forFixture, undo{Step: remove, Of: root + "/never made"})).To(Succeed())
	g.Expect(write(j.dir+"/999999999.fixture", `{"Step":"remo`)).To(Succeed())
	g.Expect(j.undo(t.Context(), forFixture)).To(Succeed())
	g.Expect(os.ReadDir(root)).To(HaveExactElements(HaveField("Name()", "run")))

	g.Expect(j.mkdir(forRun, root+"/in use")).To(Succeed())
	g.Expect(write(root+"/in use/theirs", "")).To(Succeed())
	g.Expect(j.close(t.Context())).To(MatchError(ContainSubstring("in use")))
	g.Expect(os.ReadDir(root)).To(HaveExactElements(HaveField("Name()", "in use")))
}

func TestADedicatedRunHasTheMachineToItself(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	run := func(dedicated bool) *machine {
		claim, err := os.Open(dir)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { closeAll(claim) })
		return &machine{claim: claim, dedicated: dedicated}
	}
	first, second, alone := run(false), run(false), run(true)
	g.Expect(first.take()).To(Succeed())
	g.Expect(second.take()).To(Succeed())
	g.Expect(first.leave()).To(Succeed())
	g.Expect(alone.take()).To(MatchError(HavePrefix("--dedicated needs the machine to itself")))
	g.Expect(second.leave()).To(Succeed())
	g.Expect(alone.take()).To(Succeed())
	g.Expect(run(false).take()).To(MatchError(HavePrefix("another run of rdmacheck has this machine to itself")))
	g.Expect(run(true).take()).NotTo(Succeed())
}

func TestAMachineRefusesAFailureThatAnyThreadCouldMeet(t *testing.T) {
	call := func(method string) codes.Code {
		_, err := refuseGuestsOnly(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method},
			func(context.Context, any) (any, error) { return nil, nil })
		return status.Code(err)
	}
	g := NewWithT(t)
	g.Expect(call(agentpb.Agent_FailSlab_FullMethodName)).To(Equal(codes.Unimplemented))
	g.Expect(call(agentpb.Agent_Observe_FullMethodName)).To(Equal(codes.OK))
}

func TestModprobesPlanNamesEachModuleOnce(t *testing.T) {
	const plan = "builtin configfs\ninsmod /lib/modules/6.1.0-a.ko/kernel/nvme-core.ko.xz \ninstall /bin/true\n" +
		"insmod /lib/modules/6.1/ib_core.ko \ninsmod /lib/modules/6.1/nvme-core.ko.xz \ninsmod " +
		"/lib/modules/6.1/nvme-rdma.ko.zst a=/b.ko\n"
	NewWithT(t).Expect(modulesIn(plan)).To(HaveExactElements("nvme_core", "ib_core", "nvme_rdma"))
}
