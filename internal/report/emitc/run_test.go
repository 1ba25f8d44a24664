package emitc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

const fakeVerbs = "testdata/fake.c"

var place = regexp.MustCompile(`round \d+, line \d+: `)

func run(t *testing.T, program string, arguments ...string) (lines []string, status int) {
	t.Helper()
	command := exec.Command(program, arguments...)
	output, err := command.CombinedOutput()
	NewWithT(t).Expect(command.ProcessState).NotTo(BeNil(), "%v", err)
	return strings.Split(strings.TrimSpace(place.ReplaceAllString(string(output), "")), "\n"),
		command.ProcessState.ExitCode()
}

func resize(entries uint32) *wire.Op { return on(cq, &wire.ResizeCq{Entries: entries}) }

func TestEachRoundSkipsWhatWasNotCreated(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	ops := slices.Concat([]*wire.Op{open, on(cq, &wire.CreateCq{Context: ctx, Entries: 13}), resize(8), createCQ,
		createCQ, resize(3)}, destroy(cq, cq, ctx))
	program := compile(t, emit(t, append(steps(ops...), kill)), fakeVerbs)

	lines, status := run(t, program, "2", "second")
	round := []string{"open second", "create 13", "ibv_create_cq: Cannot allocate memory", "create 16", "resize 3",
		"ibv_resize_cq: Invalid argument", "destroy", "close"}
	g.Expect(lines).To(Equal(slices.Concat([]string{"2 rounds on second"}, round, round)))
	g.Expect(status).To(BeZero(), "its own kill is no crash")

	lines, _ = run(t, program)
	g.Expect(lines[0]).To(Equal("10 rounds on first"))
	for _, arguments := range [][]string{{"1", "third"}, {"none"}} {
		_, status = run(t, program, arguments...)
		g.Expect(status).To(Equal(2), "%v", arguments)
	}
}

func TestThePayloadIsTheHarnesses(t *testing.T) {
	t.Parallel()
	const seed = 1<<63 + 5
	want := make([]byte, 32)
	pattern.Fill(want[3:24], seed)
	lines, _ := run(t, compile(t, emit(t, steps(open, allocPD, on(mr, &wire.RegMr{Pd: pd, Length: 32}),
		on(0, &wire.Fill{Span: span(3, 21), Seed: seed}),
		on(0, &wire.Compare{Spans: []*wire.Span{span(3, 5), span(8, 16)}, Seed: seed}),
		on(0, &wire.Compare{Spans: []*wire.Span{span(20, 12)}}),
		on(mr, &wire.DeregMr{}), on(mr, &wire.Destroy{}),
	)), fakeVerbs), "1")
	NewWithT(t).Expect(lines[2:]).To(Equal([]string{"4 bytes differ from the payload", fmt.Sprintf("dereg %x", want)}))
}

func TestMemoryIsSharedByItsRegionsAndOutlastsItsHandle(t *testing.T) {
	t.Parallel()
	want := make([]byte, 8)
	pattern.Fill(want[5:7], 9)
	lines, status := run(t, compile(t, emit(t, steps(slices.Concat([]*wire.Op{
		open, allocPD, on(memory, &wire.MapMemory{Length: 4096}),
		on(mr, &wire.RegMr{Pd: pd, Memory: memory, Offset: 104, Length: 4}),
		on(spare, &wire.RegMr{Pd: pd, Memory: memory, Offset: 100, Length: 8}),
		on(memory, &wire.Destroy{}), on(0, &wire.Fill{Span: span(1, 2), Seed: 9}),
	}, destroy(mr, spare))...)), fakeVerbs, "-Dmunmap=noisy_munmap"), "1")
	g := NewWithT(t)
	g.Expect(lines[2:]).
		To(Equal([]string{fmt.Sprintf("dereg %x", want[4:]), fmt.Sprintf("dereg %x", want), "unmap 4096"}))
	g.Expect(status).To(BeZero())
}

func TestARegionThatMovesLetsGoOfItsOldMemory(t *testing.T) {
	t.Parallel()
	want := make([]byte, 8)
	pattern.Fill(want[6:], 9)
	lines, status := run(t, compile(t, emit(t, steps(open, allocPD, on(mr, &wire.RegMr{Pd: pd, Length: 4}),
		on(mr, &wire.ReregMr{Pd: pd, Access: new(uint32(wire.Access_LOCAL_WRITE))}),
		on(memory, &wire.MapMemory{Length: 4096}), on(mr, &wire.ReregMr{Memory: memory, Offset: 100, Length: 8}),
		on(memory, &wire.Destroy{}), on(0, &wire.Fill{Span: span(6, 2), Seed: 9}), on(mr, &wire.Destroy{}),
	)), fakeVerbs, "-Dmunmap=noisy_munmap"), "1")
	g := NewWithT(t)
	g.Expect(lines[2:]).
		To(Equal([]string{"rereg 6 1", "rereg 1 0", "unmap 4", fmt.Sprintf("dereg %x", want), "unmap 4096"}))
	g.Expect(status).To(BeZero())
}

func TestTasksStopOnFailureAndOutliveTheTrace(t *testing.T) {
	t.Parallel()
	lines, status := run(t, compile(t, emit(t, steps(open, createCQ,
		on(thread, &wire.Start{Repeat: true, Ops: wire.StopOnFailure(resize(3), resize(4))}),
		on(thread, &wire.Await{TimeoutNs: patience}),
		on(otherThread, &wire.Start{Ops: []*wire.Op{resize(2)}}),
		on(otherThread, &wire.Await{TimeoutNs: 1}),
		on(thread, &wire.Start{Ops: []*wire.Op{on(0, &wire.Sleep{Ns: 150e6}), resize(5)}}),
	)), fakeVerbs), "1")
	g := NewWithT(t)
	g.Expect(lines[3:]).To(ConsistOf("resize 3", "ibv_resize_cq: Invalid argument", "resize 2",
		"await: Connection timed out", "resize 5"))
	g.Expect(status).To(BeZero())
}

func TestACrashOrAHangFailsTheProgram(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	lines, status := run(t, compile(t, emit(t, steps(open, createCQ, resize(1))), fakeVerbs), "2")
	g.Expect(lines).To(ContainElements("round 0: Terminated", "round 1: Terminated"))
	g.Expect(status).To(Equal(1))

	impatient := strings.Replace(emit(t, steps(open, createCQ, resize(2))), "SECONDS_PER_ROUND = 60",
		"SECONDS_PER_ROUND = 1", 1)
	lines, status = run(t, compile(t, impatient, fakeVerbs))
	g.Expect(lines[len(lines)-1]).To(ContainSubstring("round 0 hangs"))
	g.Expect(status).To(Equal(1))
}

func TestLaterRoundsFailTheNeighboursOfTheNumber(t *testing.T) {
	t.Parallel()
	g, dir := NewWithT(t), t.TempDir()
	file := filepath.Join(dir, "fail-nth")
	g.Expect(os.WriteFile(file, []byte("0"), 0o600)).To(Succeed())
	// The program must not reach this machine's own fault injection.
	source := strings.NewReplacer("/proc/thread-self", dir, "/sys/kernel/debug", dir).Replace(emit(t,
		steps(open, createCQ, short(resize(8), inKernel(1)), on(cq, &wire.Destroy{}), on(ctx, &wire.Destroy{}))))
	lines, status := run(t, compile(t, source, fakeVerbs, fmt.Sprintf("-DFAIL_NTH=%q", file)), "5")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return !strings.HasPrefix(line, "armed") && !strings.HasPrefix(line, "operation")
	})
	g.Expect(lines).To(Equal([]string{
		"armed with 2", "operation 2 was made to fail", "armed with 3", "armed with 1", "operation 1 was made to fail",
		"armed with 4", "armed with 0",
	}))
	g.Expect(status).To(BeZero())
}
