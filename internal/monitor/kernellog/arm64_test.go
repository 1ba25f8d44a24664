package kernellog_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

// The logs in this file are constructed, not captured; see testdata/README.md.

const markedTrace = `
pc : __pi_memset+0x1/0x9
lr : acme_arm+0x1/0x9 [acme]
Call trace:
 __pi_memset+0x1/0x9 (P)
 acme_arm+0x1/0x9 [acme] (L)
 acme_write+0x1/0x9 [acme]
 el0t_64_sync+0x1/0x9
`

func TestARM64Headings(t *testing.T) {
	const unable, oops = "Unable to handle kernel ", "\nInternal error: Oops: 96000004 [#1] SMP"
	for _, c := range []struct{ heading, want string }{
		{unable + "access to user memory outside uaccess routines at virtual address 0000000000000008" + oops,
			"NULL dereference"},
		{unable + "access to user memory outside uaccess routines at virtual address 0000ffff9a2c7740" + oops,
			"page fault"},
		{unable + "NULL pointer dereference at virtual address 0000000000002000" + oops, "page fault"},
		{unable + "write to read-only memory at virtual address ffff800081000000" + oops, "page fault"},
		{unable + "execute from non-executable memory at virtual address ffff000003c58100" + oops, "page fault"},
		{unable + "alignment fault at virtual address ffff800081000001" + oops, "alignment fault"},
		{"Internal error: Oops: 0000000096000004 [#1]  SMP", "oops"},
		{"Internal error: Oops - BUG: 0 [#1] SMP", "kernel BUG"},
		{"Internal error: Oops - Undefined instruction: 0000000002000000 [#1] SMP", "invalid opcode"},
		{"Internal error: Oops - CFI: 00000000f2008228 [#1] SMP", "CFI"},
		{"Internal error: synchronous external abort: 0000000096000010 [#1] SMP", "synchronous external abort"},
		{"rcu: INFO: rcu_sched detected stalls on CPUs/tasks:\nSending NMI from CPU 0 to CPUs 1:\nNMI backtrace for " +
			"cpu 1", "RCU stall"},
	} {
		t.Run(c.want, func(t *testing.T) { expectTitles(t, c.heading+markedTrace, c.want+" in acme_arm") })
	}
}

func TestARM64TitlesMatchX86(t *testing.T) {
	x86 := readSamples(t, "6.12", "debug")
	for _, s := range readSamples(t, "arm64") {
		var twins [][]string
		for _, other := range x86 {
			if filepath.Base(other.name) == filepath.Base(s.name) {
				twins = append(twins, other.want)
			}
		}
		got := titles(s.text)
		if twins != nil && !slices.ContainsFunc(twins, func(want []string) bool { return slices.Equal(got, want) }) {
			t.Errorf("%s: titles = %q, want one of %q", s.name, got, twins)
		}
	}
}

// arm64Log returns a sample without its note and timestamps.
func arm64Log(t *testing.T, name string) string {
	t.Helper()
	_, log, _ := strings.Cut(readSample(t, "arm64/"+name+".txt").text, "\n")
	return timestamp.ReplaceAllString(log, "")
}

func TestARM64TextEndsWithTheReport(t *testing.T) {
	noise := arm64Log(t, "busy_server")
	for _, name := range []string{"wait", "poll", "put", "null_irq", "serror", "use_freed", "alloc_locked"} {
		own := arm64Log(t, name)
		if got := kernellog.Parse(noise + own + noise); len(got) != 1 || got[0].Text != own {
			t.Errorf("%s: Parse = %+v, want one report of %q", name, got, own)
		}
	}
}

func TestARM64TraceSurvivesOtherMessages(t *testing.T) {
	log := strings.Replace(arm64Log(t, "wait"), " schedule+", "hns3 0000:7d:00.0 eth0: link down\n schedule+", 1)
	expectTitles(t, log, "hung task in acme_wait")
}

func TestARM64ReportDoesNotBorrowLaterTrace(t *testing.T) {
	const rootless = "INFO: task a:9 blocked for more than 120 seconds.\nCall trace:\n __switch_to+0x1/0x9\n 0x0"
	expectTitles(t, rootless+markedTrace, "hung task")
}

func TestARM64Suspect(t *testing.T) {
	for want, functions := range map[string]string{
		"acme_wait": "__switch_to wait_for_completion acme_wait __arm64_sys_ioctl",
		"acme_copy": "do_page_fault do_translation_fault do_mem_abort el1_abort el1h_64_sync __arch_copy_from_user " +
			"acme_copy",
		"": "__switch_to futex_wait do_futex __arm64_sys_futex invoke_syscall.constprop.0 el0_svc_common " +
			"do_el0_svc el0_svc el0t_64_sync",
	} {
		var stack strings.Builder
		for function := range strings.FieldsSeq(functions) {
			stack.WriteString("[<0>] " + function + "+0x1/0x9\n")
		}
		if got := kernellog.Suspect(stack.String()); got != want {
			t.Errorf("Suspect(%q) = %q, want %q", functions, got, want)
		}
	}
}

func TestARM64StallIgnoresStaleStack(t *testing.T) {
	expectTitles(t, `rcu: INFO: rcu_sched detected stalls on CPUs/tasks:
Task dump for CPU 1:
Call trace:
 __switch_to+0x1/0x9
 bystander+0x1/0x9
`, "RCU stall")
}
