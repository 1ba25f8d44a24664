package kbuild

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRDMACoreIsBuiltOutsideItsTreeAndThenOnlyWhatChanged(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes cmake and ninja")
	}
	b := newBench(t)
	b.Expect(IsRDMACoreTree(b.tree)).To(BeFalse())
	b.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(toy C)\nadd_subdirectory(libibverbs)\n")
	b.write("libibverbs/CMakeLists.txt", "add_library(ibverbs SHARED ../a.c ../b.c)\n")
	b.write("build/CMakeCache.txt", "the user's own")
	b.Expect(IsRDMACoreTree(b.tree)).To(BeTrue())
	build := func() (string, error) {
		var progress strings.Builder
		job, err := b.buildDir.Enter(t.Context(), &progress)
		b.Expect(err).NotTo(HaveOccurred())
		defer job.Close()
		b.Expect(job.Mirror(t.Context(), b.tree)).To(Succeed())
		err = job.BuildRDMACore(t.Context(), Instruments{})
		return progress.String(), err
	}
	b.Expect(build()).To(And(ContainSubstring("a.c"), ContainSubstring("b.c")))
	b.Expect(b.buildDir.RDMACore(Instruments{}) + "/libibverbs/libibverbs.so").To(BeARegularFile())
	b.Expect(b.buildDir.Source() + "/build").NotTo(BeADirectory())
	b.Expect(os.ReadDir(b.tree + "/build")).To(HaveLen(1))
	b.Expect(build()).To(BeEmpty())

	b.write("b.c", "int b = undeclared;\n")
	_, err := build()
	b.Expect(err).To(MatchError(And(ContainSubstring("rdma-core does not compile"),
		MatchRegexp(`b\.c:1:\d+: error: 'undeclared'`))))
	b.write("b.c", "int b = 1;\n")
	b.Expect(build()).To(And(Not(ContainSubstring("a.c")), ContainSubstring("b.c")))
}
