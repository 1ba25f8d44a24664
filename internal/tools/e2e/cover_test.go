package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestCoverageThatCannotWorkIsRefusedWithTheCommandThatWould(t *testing.T) {
	parallel(t)
	tree := t.TempDir() + "/my linux"
	for _, name := range []string{"Makefile", "Kconfig", "arch/x86/a.c"} {
		writeFile(t, tree+"/"+name, "")
	}
	refused := func(says, corrected string, arguments ...string) {
		t.Helper()
		run := rdmacheck(t, arguments...).exits(2).says(says, corrected)
		run.Expect(run.output).NotTo(MatchRegexp("Booting|Building|Copying"))
		run.Expect(run.out()).NotTo(BeADirectory())
	}
	const needs = "--cover needs --target vm, with --kernel debug or a source tree"
	refused(needs, "rdmacheck run --kernel debug --target vm --cover\n", "run", "--cover")
	refused(needs, "rdmacheck stress --kernel debug:6.1 --target vm --duration 1m --cover\n",
		"stress", "--target", "vm", "--kernel=debian:6.1", "--duration", "1m", "--cover")
	refused(needs, "rdmacheck exec --kernel debug --cover echo --kernel stock\n",
		"exec", "--kernel", "stock", "--cover", "echo", "--kernel", "stock")
	refused("--sanitizer kcsan needs", "sweep --target vm --sanitizer kcsan\n", "sweep", "--sanitizer", "kcsan")
	refused("--sanitizer asan needs", "--rdma-core", "run", "--target", "vm", "--sanitizer", "asan")
	refused("--require-covered needs --changed", "", "run", "--require-covered")
	refused("--changed reads the diff of a source tree", "", "sweep", "--target", "vm", "--changed", "HEAD")

	changed := []string{"run", "--target", "vm", "--changed", "v9.9", "--require-covered", "--kernel", tree}
	refused("which is no checkout", "run --cover --target vm --kernel '"+tree+"'\n", changed...)
	command(t, "sh", "-c", `cd "$0" && git init && git add . &&
		 git -c user.name=t -c user.email=t@example.org commit -m m`,
		tree).exits(0)
	refused(`git has no revision "v9.9"`, "run --changed HEAD --target vm --require-covered --kernel '"+tree+"'\n",
		changed...)
}

func TestARunWithNoCoverageLeavesAnotherToolsFilesAlone(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, "run", "--plugin", "rxe", "--rule", "SRQ-8", "--fault", "none")
	writeFile(t, run.out()+"/coverage.info", "TN:\n")
	run.exits(0)
	run.Expect(run.file("out/coverage.info")).To(Equal("TN:\n"))
}
