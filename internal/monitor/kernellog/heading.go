package kernellog

import (
	"regexp"
	"strings"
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

// headingForms match from the start of a line, and enough of it that no driver
// message or boot notice passes for one. The first match wins.
var headingForms = []struct {
	kind    kind
	pattern *regexp.Regexp
	problem string // may refer to the pattern's groups
}{
	{kindFault, opens(`BUG: kernel NULL pointer dereference`), nullDereference},
	{kindFault, opens(`BUG: unable to handle page fault`), pageFault},
	{kindFault, opens(`BUG: \w+ stack guard page was hit`), "stack overflow"},
	{kindFault, opens(`[kK]ernel BUG at `), "kernel BUG"},
	{kindOops, opens(`(?:Oops: )?general protection fault(?:, (?:probably|maybe) for |` + oopsCounter + `)`),
		protectionFault},
	{kindOops, opens(`(?:Oops: )?Oops` + oopsCounter), "oops"},
	{kindOops, opens(`(?:Oops: )?([a-zA-Z][\w -]*)` + oopsCounter), "$1"},
	{kindPanic, opens(`Kernel panic - not syncing:(.*)`), "panic:$1"},

	// arm64's NULL page may be 64 KiB, and its wording depends on the CPU's features.
	// x86-64 goes by whether the address is below 4 KiB.
	{kindFault, opens(unableToHandle + `.+ at virtual address 0{13}[0-9a-f]{3}`), nullDereference},
	{kindFault, opens(unableToHandle + `NULL pointer dereference at virtual address [0-9a-f]{16}`), pageFault},
	{kindFault, opens(unableToHandle + `NULL pointer dereference`), nullDereference},
	{kindFault, opens(unableToHandle +
		`(?:paging request|(?:write to|read from|execute from|execution of|access to) [\w-]+ memory)`), pageFault},
	{kindFault, opens(unableToHandle + `(.+) at virtual address `), "$1"},
	{kindFault, opens(`Insufficient stack space to handle exception!`), "stack overflow"},
	{kindOops, opens(`Internal error: Oops` + syndrome), "oops"},
	{kindOops, opens(`Internal error: Oops - BUG` + syndrome), "kernel BUG"},
	{kindOops, opens(`Internal error: (?:Oops - Undefined|undefined) instruction` + syndrome), "invalid opcode"},
	{kindOops, opens(`Internal error: (?:Oops - )?(.+)` + syndrome), "$1"},
	{kindAsynchronous, opens(`SError Interrupt on CPU\d+, code `), "SError"},

	{kindWarning, opens(`WARNING: CPU: \d+ PID: \d+ at`), "WARNING"},
	{kindWarning, opens(`WARNING: (?:.*\S:\d+ )?at (?:[\w.]+\+)?0x[0-9a-f]`), "WARNING"},
	{kindCorruption, opens(`refcount_t: (underflow|saturated|addition on 0|decrement hit 0);`), "refcount: $1"},
	{kindCorruption, opens(`(?: slab .*)?list_(?:add|del) (?:corruption|double add)[,.:]`), "list corruption"},

	{kindHang, opens(`INFO: task .+:\d+ blocked (?:in I/O wait )?for more than \d`), "hung task"},
	{kindStall, opens(`(?:watchdog: )?BUG: soft lockup - CPU#`), "soft lockup"},
	{kindStall, opens(`(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stalls?(?: on |, but )`), "RCU stall"},
	{kindStall, opens(`(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?Watchdog detected hard LOCKUP`), "hard lockup"},
	{kindStuck, opens(`BUG: workqueue lockup`), "workqueue lockup"},
	{kindStuck, opens(`unregister_netdevice: waiting for \S+ to become free`), "unregister_netdevice: waiting"},
	{kindWorkLeak, opens(`BUG: workqueue leaked `), "workqueue leaked a lock or atomic"},
	{kindOther, opens(`BUG: using (\w+\(\)) in preemptible `), "$1 while preemptible"},
	{kindOther, opens(`BUG: assuming (atomic|non migratable) context`), "assuming $1 context"},
	{kindOther, opens(`BUG: scheduling in a non-blocking section`), "scheduling while non-blocking"},
	{kindNote, opens(`(?:softirq: )?huh, entered softirq \d+ (\w+) `), "$1 softirq leaked its preempt count"},
	{kindAsynchronous, opens(`irq \d+: nobody cared`), "unhandled interrupt"},
	{kindAtomicSleep, opens(`BUG: sleeping function called from invalid context`), "sleeping while atomic"},
	{kindAtomicSchedule, opens(`BUG: scheduling while atomic: `), "scheduling while atomic"},
	{kindOther, opens(`BUG: ((?:spinlock|rwlock) [a-zA-Z ]+) on CPU#`), "$1"},

	{kindLockdep, opens(`WARNING: possible circular locking dependency`), "lockdep: circular locking"},
	{kindLockdep, opens(`WARNING: possible recursive locking`), "lockdep: recursive locking"},
	{kindLockdep, opens(`WARNING: inconsistent lock state`), "lockdep: inconsistent lock state"},
	{kindLockdep, opens(`WARNING: (?:possible irq lock inversion|\w+-safe -> \w+-unsafe lock order)`),
		"lockdep: irq lock inversion"},
	{kindLockdep, opens(`WARNING: bad unlock balance`), "lockdep: bad unlock"},
	{kindLockdep, opens(`WARNING: held lock freed`), "lockdep: held lock freed"},
	{kindLockdep, opens(`WARNING: suspicious RCU usage`), "lockdep: suspicious RCU usage"},
	{kindLockdep, opens(`\[ BUG: Invalid wait context`), "lockdep: invalid wait context"},
	{kindLockdep, opens(`INFO: trying to register non-static key`), "lockdep: non-static key"},
	{kindLockdep, opens(`WARNING: Nested lock was not taken`), "lockdep: nested lock not taken"},
	{kindLockdep, opens(`WARNING: bad contention detected`), "lockdep: bad contention"},
	{kindLockdep, opens(`BUG: looking up invalid subclass`), "lockdep: invalid subclass"},
	{kindBlind, opens(`BUG: (MAX_\w+) too low`), "lockdep: $1 too low"},
	{kindBlind, opens(`WARNING: chain_key collision`), "lockdep: chain key collision"},
	{kindLockLeak, opens(`WARNING: lock held when returning to user space`),
		"lockdep: lock held on return to user space"},
	{kindLockLeak, opens(`WARNING: .+/\d+ still has locks held`), "lockdep: lock held at exit"},

	{kindKASAN, opens(`BUG: KASAN: null-ptr-deref`), nullDereference},
	// 6.1 does not yet tell a freed slab object from a freed page.
	{kindKASAN, opens(`BUG: KASAN: (?:slab-)?use-after-free`), "KASAN: use-after-free"},
	{kindKASAN, opens(`BUG: KASAN: ([a-z -]+?) (?:in|on) `), "KASAN: $1"},
	{kindKASAN, opens(`BUG: KASAN: invalid-access$`), "KASAN: invalid-access"},
	{kindKASAN, opens(`BUG: KASAN:`), "KASAN"},
	{kindSampled, opens(`BUG: KFENCE: invalid (?:read|write) in `), "KFENCE: invalid access"},
	{kindSampled, opens(`BUG: (KFENCE|KMSAN|KCSAN): ([a-z: -]+?)(?: read| write)? in `), "$1: $2"},
	{kindOther, opens(`UBSAN: ([a-z-]+) in `), "UBSAN: $1"},

	// 6.12 names the damage on a line of its own, and then says "Object corrupt".
	{kindSlub, opens(`\[([a-zA-Z ]+ overwritten)\] 0x`), "slub: $1"},
	{kindSlub, opens(slubBug + `Objects remaining`), "slub: Objects remaining"},
	{kindSlub, opens(slubBug + `([^.]*)`), "slub: $1"},
	{kindOther, opens(`BUG: Bad page (state|map|cache) in process`), "bad page $1"},
	{kindNote, opens(`BUG: Bad page (state|map): \d+ messages suppressed`), "bad page $1"},
	{kindNote, opens(`BUG: Bad rss-counter state`), "bad RSS counter"},
	{kindNote, opens(`BUG: non-zero pgtables_bytes`), "leaked page tables"},
	{kindAsynchronous, opens(`pagealloc: (?:memory corruption|single bit error)`), "page poison overwritten"},
	{kindAsynchronous, opens(`BUG: mempool element poison mismatch`), "mempool poison overwritten"},
	{kindNote, opens(`\S+ \S+: (?:dma_)?pool_\w+ .*[ (](busy|already free|bad dma|bad vaddr|corrupted)\)?$`),
		"DMA pool: $1"},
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
	for _, form := range headingForms {
		m := form.pattern.FindStringSubmatchIndex(text)
		if m == nil {
			continue
		}
		problem := string(form.pattern.ExpandString(nil, form.problem, text, m))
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
