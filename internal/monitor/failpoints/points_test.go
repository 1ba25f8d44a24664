package failpoints

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/ftrace"
)

// passing writes what trace_pipe has for one passage.
func passing(thread int, flags string, functions ...string) string {
	header := fmt.Sprintf("          plugin-%d      [001] %s    17.482913: ", thread, flags)
	text := header + "point: (should_failslab+0xc2/0x120 <- should_fail_ex) failed=0 bytes=232\n" + header +
		"<stack trace>\n"
	for _, function := range functions {
		name, module, _ := strings.Cut(function, " ")
		text += strings.TrimRight(" => "+name+"+0x10/0x200 "+module, " ") + "\n"
	}
	return text
}

const arming, reading = "proc_fail_nth_write", "proc_fail_nth_read"

const task, softIRQ = ".....", "..s1."

var (
	armingCopy = []string{"should_fail_usercopy", "_copy_from_user", "kstrtouint_from_user", arming,
		"__x64_sys_pwrite64"}
	readingCopy = []string{"should_fail_usercopy", "_copy_to_user", reading, "__x64_sys_pread64"}
	queueSlab   = []string{"should_failslab", "__kmalloc_cache_noprof", "rxe_queue_init [rdma_rxe]",
		"rxe_create_qp [rdma_rxe]", "__x64_sys_ioctl"}
	mappingPage = []string{"should_fail_alloc_page", "__alloc_pages_noprof", "__pte_alloc", "mmap_region",
		"__x64_sys_mmap"}
	refillPage = []string{"should_fail_alloc_page", "__alloc_pages_noprof", "___slab_alloc",
		"rxe_queue_init [rdma_rxe]"}
)

func TestADryRunHasJustWhatFailNthCounted(t *testing.T) {
	g := NewWithT(t)
	trace := passing(7, task, queueSlab...) +
		passing(7, task, armingCopy...) +
		passing(7, task, queueSlab...) + passing(8, task, mappingPage...) + passing(7, softIRQ, mappingPage...) +
		passing(7, task, refillPage...) +
		passing(7, task, readingCopy...) + passing(7, task, armingCopy...) +
		passing(7, task, queueSlab...) +
		passing(7, task, armingCopy...) + passing(7, task, mappingPage...)
	counted := ftrace.Counted(trace, map[wire.Point_Kind]string{wire.Point_PAGE: "___slab_alloc"})
	g.Expect(counted).To(HaveExactElements(HaveField("Kind", wire.Point_SLAB), HaveField("Kind", wire.Point_PAGE)))
	g.Expect(Name(counted[0])).To(Equal("slab in rxe_queue_init+0x10 [rdma_rxe]"))
	g.Expect(counted[0].GetBytes()).To(BeEquivalentTo(232))
	g.Expect(Origin(counted[0])).To(Equal("rxe_queue_init"))
	g.Expect(Name(counted[1])).To(HaveSuffix(", from mmap"))
	g.Expect(Origin(counted[1])).To(Equal("mmap"))
}

func TestThePluginsOwnCopyIsNoInjectedPoint(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ftrace.Injected(passing(7, task, readingCopy...))).To(BeNil())
	g.Expect(ftrace.Injected(passing(7, task, queueSlab...) + passing(7, task, armingCopy...))).
		To(HaveField("Stack", HaveLen(len(queueSlab)-1)))
}

func TestTheInjectedPointIsReadFromTheConsoleOfADeadGuest(t *testing.T) {
	const console = "[   18.1] Dumping ftrace buffer:\r\n[   18.1]   plugin-61        1..... 17482913us : <stack " +
		"trace>\r\n" +
		"[   18.1]  => should_failslab+0xc2/0x120\r\n[   18.1]  => rxe_srq_from_attr.cold+0x1f/0x80 [rdma_rxe]\r\n[  " +
		" 18.2] Kernel panic - not syncing\r\n"
	NewWithT(t).Expect(Origin(ftrace.Injected(console))).To(Equal("rxe_srq_from_attr"))
}

func FuzzATraceGivesPointsThatHaveNames(f *testing.F) {
	f.Add(passing(7, task, armingCopy...) + passing(7, task, queueSlab...))
	f.Add(passing(7, task, "should_failslab"))
	f.Fuzz(func(t *testing.T, trace string) {
		for _, point := range append(ftrace.Counted(trace, nil), ftrace.Injected(trace)) {
			if point != nil &&
				(point.GetKind() == wire.Point_MALLOC || !strings.HasPrefix(Name(point), KindName(point.GetKind()))) {
				t.Errorf("%v is named %q", point, Name(point))
			}
		}
	})
}
