package kernellog

import (
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A kind groups the reports that the kernel lays out alike.
type kind int

const (
	kindWarning    kind = iota
	kindCorruption      // a message whose trace comes with a later WARN or BUG
	kindFault           // a message whose trace comes with a later oops
	kindOops
	kindPanic
	kindAsynchronous // noticed some time after the access, in whatever ran then
	kindStall        // a CPU that spins, as a watchdog's interrupt found it
	kindHang         // a task that waits
	kindAtomicSleep
	kindAtomicSchedule
	kindLockdep
	kindLockLeak // lists the held locks, and has no trace
	kindKASAN
	kindSlub
	kindSampled  // KFENCE, KMSAN and KCSAN, whose stacks have no "Call Trace:"
	kindWorkLeak // names the work, since the trace is only its worker's
	kindNote     // has no trace
	kindStuck    // a note that something has waited for too long
	kindBlind
	kindUnknown
	kindOther
)

// A heading is the line that opens a report.
type heading struct {
	kind    kind
	problem string // the title without its function
	text    string
}

const (
	nullDereference = "NULL dereference"
	pageFault       = "page fault"
	protectionFault = "general protection fault"
)

type headingForm struct {
	kind    kind
	pattern string
	problem string // may refer to the pattern's groups
}

var headingPatterns = lists.Map(headingForms, func(form headingForm) *regexp.Regexp { return opens(form.pattern) })

// headingForms match from the start of a line, and enough of it that no driver
// message or boot notice passes for one. The first match wins.
var headingForms = []headingForm{
	{kindFault, `BUG: kernel NULL pointer dereference`, nullDereference},
	{kindFault, `BUG: unable to handle page fault`, pageFault},
	{kindFault, `BUG: \w+ stack guard page was hit`, "stack overflow"},
	{kindFault, `[kK]ernel BUG at `, "kernel BUG"},
	{kindOops, `(?:Oops: )?general protection fault(?:, (?:probably|maybe) for |` + oopsCounter + `)`, protectionFault},
	{kindOops, `(?:Oops: )?Oops` + oopsCounter, "oops"},
	{kindOops, `(?:Oops: )?([a-zA-Z][\w -]*)` + oopsCounter, "$1"},
	{kindPanic, `Kernel panic - not syncing:(.*)`, "panic:$1"},

	// arm64's NULL page may be 64 KiB, and its wording depends on the CPU's features.
	// x86-64 goes by whether the address is below 4 KiB.
	{kindFault, unableToHandle + `.+ at virtual address 0{13}[0-9a-f]{3}`, nullDereference},
	{kindFault, unableToHandle + `NULL pointer dereference at virtual address [0-9a-f]{16}`, pageFault},
	{kindFault, unableToHandle + `NULL pointer dereference`, nullDereference},
	{kindFault, unableToHandle +
		`(?:paging request|(?:write to|read from|execute from|execution of|access to) [\w-]+ memory)`, pageFault},
	{kindFault, unableToHandle + `(.+) at virtual address `, "$1"},
	{kindFault, `Insufficient stack space to handle exception!`, "stack overflow"},
	{kindOops, `Internal error: Oops` + syndrome, "oops"},
	{kindOops, `Internal error: Oops - BUG` + syndrome, "kernel BUG"},
	{kindOops, `Internal error: (?:Oops - Undefined|undefined) instruction` + syndrome, "invalid opcode"},
	{kindOops, `Internal error: (?:Oops - )?(.+)` + syndrome, "$1"},
	{kindAsynchronous, `SError Interrupt on CPU\d+, code `, "SError"},

	{kindWarning, `WARNING: CPU: \d+ PID: \d+ at`, "WARNING"},
	{kindWarning, `WARNING: (?:.*\S:\d+ )?at (?:[\w.]+\+)?0x[0-9a-f]`, "WARNING"},
	{kindCorruption, `refcount_t: (underflow|saturated|addition on 0|decrement hit 0);`, "refcount: $1"},
	{kindCorruption, `(?: slab .*)?list_(?:add|del) (?:corruption|double add)[,.:]`, "list corruption"},
	{kindBlind, `ODEBUG: Out of memory`, "ODEBUG: out of memory"},
	{kindBlind, `DMA-API: debugging out of memory`, "DMA-API: out of memory"},

	{kindHang, `INFO: task .+:\d+ blocked (?:in I/O wait )?for more than \d`, "hung task"},
	{kindStall, `(?:watchdog: )?BUG: soft lockup - CPU#`, "soft lockup"},
	{kindStall, `(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stalls?(?: on |, but )`, "RCU stall"},
	{kindStall, `(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?Watchdog detected hard LOCKUP`, "hard lockup"},
	{kindStuck, `BUG: workqueue lockup`, "workqueue lockup"},
	{kindStuck, `unregister_netdevice: waiting for \S+ to become free`, "unregister_netdevice: waiting"},
	{kindWorkLeak, `BUG: workqueue leaked `, "workqueue leaked a lock or atomic"},
	{kindOther, `BUG: using (\w+\(\)) in preemptible `, "$1 while preemptible"},
	{kindOther, `BUG: assuming (atomic|non migratable) context`, "assuming $1 context"},
	{kindOther, `BUG: scheduling in a non-blocking section`, "scheduling while non-blocking"},
	{kindNote, `(?:softirq: )?huh, entered softirq \d+ (\w+) `, "$1 softirq leaked its preempt count"},
	{kindAsynchronous, `irq \d+: nobody cared`, "unhandled interrupt"},
	{kindAtomicSleep, `BUG: sleeping function called from invalid context`, "sleeping while atomic"},
	{kindAtomicSchedule, `BUG: scheduling while atomic: `, "scheduling while atomic"},
	{kindOther, `BUG: ((?:spinlock|rwlock) [a-zA-Z ]+) on CPU#`, "$1"},

	{kindLockdep, `WARNING: possible circular locking dependency`, "lockdep: circular locking"},
	{kindLockdep, `WARNING: possible recursive locking`, "lockdep: recursive locking"},
	{kindLockdep, `WARNING: inconsistent lock state`, "lockdep: inconsistent lock state"},
	{kindLockdep, `WARNING: (?:possible irq lock inversion|\w+-safe -> \w+-unsafe lock order)`,
		"lockdep: irq lock inversion"},
	{kindLockdep, `WARNING: bad unlock balance`, "lockdep: bad unlock"},
	{kindLockdep, `WARNING: held lock freed`, "lockdep: held lock freed"},
	{kindLockdep, `WARNING: suspicious RCU usage`, "lockdep: suspicious RCU usage"},
	{kindLockdep, `\[ BUG: Invalid wait context`, "lockdep: invalid wait context"},
	{kindLockdep, `INFO: trying to register non-static key`, "lockdep: non-static key"},
	{kindLockdep, `WARNING: Nested lock was not taken`, "lockdep: nested lock not taken"},
	{kindLockdep, `WARNING: bad contention detected`, "lockdep: bad contention"},
	{kindLockdep, `BUG: looking up invalid subclass`, "lockdep: invalid subclass"},
	{kindBlind, `BUG: (MAX_\w+) too low`, "lockdep: $1 too low"},
	{kindBlind, `WARNING: chain_key collision`, "lockdep: chain key collision"},
	{kindLockLeak, `WARNING: lock held when returning to user space`, "lockdep: lock held on return to user space"},
	{kindLockLeak, `WARNING: .+/\d+ still has locks held`, "lockdep: lock held at exit"},

	{kindKASAN, `BUG: KASAN: null-ptr-deref`, nullDereference},
	// 6.1 does not yet tell a freed slab object from a freed page.
	{kindKASAN, `BUG: KASAN: (?:slab-)?use-after-free`, "KASAN: use-after-free"},
	{kindKASAN, `BUG: KASAN: ([a-z -]+?) (?:in|on) `, "KASAN: $1"},
	{kindKASAN, `BUG: KASAN: invalid-access$`, "KASAN: invalid-access"},
	{kindKASAN, `BUG: KASAN:`, "KASAN"},
	{kindSampled, `BUG: KFENCE: invalid (?:read|write) in `, "KFENCE: invalid access"},
	{kindSampled, `BUG: (KFENCE|KMSAN|KCSAN): ([a-z: -]+?)(?: read| write)? in `, "$1: $2"},
	{kindOther, `UBSAN: ([a-z-]+) in `, "UBSAN: $1"},

	// 6.12 names the damage on a line of its own, and then says "Object corrupt".
	{kindSlub, `\[([a-zA-Z ]+ overwritten)\] 0x`, "slub: $1"},
	{kindSlub, slubBug + `Objects remaining`, "slub: Objects remaining"},
	{kindSlub, slubBug + `([^.]*)`, "slub: $1"},
	{kindOther, `BUG: Bad page (state|map|cache) in process`, "bad page $1"},
	{kindNote, `BUG: Bad page (state|map): \d+ messages suppressed`, "bad page $1"},
	{kindNote, `BUG: Bad rss-counter state`, "bad RSS counter"},
	{kindNote, `BUG: non-zero pgtables_bytes`, "leaked page tables"},
	{kindAsynchronous, `pagealloc: (?:memory corruption|single bit error)`, "page poison overwritten"},
	{kindAsynchronous, `BUG: mempool element poison mismatch`, "mempool poison overwritten"},
	{kindNote, `\S+ \S+: (?:dma_)?pool_\w+ .*[ (](busy|already free|bad dma|bad vaddr|corrupted)\)?$`, "DMA pool: $1"},
}

const (
	oopsCounter    = `: [0-9a-f]{4} \[#\d+\]`
	syndrome       = `: [0-9a-f]+ \[#\d+\]`
	unableToHandle = `Unable to handle kernel `
	slubBug        = `BUG \S+ \((?:Not tainted|Tainted:)[^)]*\): `
)

func opens(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + pattern + `)`)
}

func parseHeading(text string) (heading, bool) {
	for i, form := range headingForms {
		m := headingPatterns[i].FindStringSubmatchIndex(text)
		if m == nil {
			continue
		}
		problem := string(headingPatterns[i].ExpandString(nil, form.problem, text, m))
		switch form.kind {
		case kindPanic:
			problem = dropParticulars(problem)
		case kindSlub:
			problem = strings.ToLower(dropParticulars(problem))
		}
		return heading{form.kind, problem, text}, true
	}
	return heading{}, false
}

var (
	numericSetting = regexp.MustCompile(` \w+=(?:0x[0-9a-f]+|-?\d+)\b`)
	number         = regexp.MustCompile(`\b(?:0x[0-9a-f]+|[0-9a-f]{8,}|\d+)\b|\(_*ptrval_*\)`)
)

// dropParticulars removes from a free-form message what differs between runs.
func dropParticulars(message string) string {
	message = symbol.ReplaceAllString(message, "$1")
	message = numericSetting.ReplaceAllString(message, "")
	message = number.ReplaceAllString(message, "N")
	return strings.TrimRight(strings.Join(strings.Fields(message), " "), " .:")
}
