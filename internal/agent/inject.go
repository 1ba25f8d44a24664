package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const failNth = "/proc/thread-self/fail-nth"

// usualDepth is how many frames are searched for an exempt function.
const usualDepth = "10"

// An injector is one of the kernel's three, with the functions whose operations are to
// be exempt. Those come and go with the state of the allocator, and so would shift the
// numbers of all later points; and no driver sees them fail.
type injector struct {
	kind wire.Point_Kind
	dir  string
	// exempt has a choice of names, innermost first, since the compiler may inline some.
	exempt []string
}

var injectors = []injector{
	{wire.Point_SLAB, "failslab", []string{"mem_pool_alloc", "__alloc_object", "__create_object", "create_object"}},
	{wire.Point_PAGE, "fail_page_alloc", []string{"allocate_slab", "new_slab", "___slab_alloc"}},
	{wire.Point_USER_COPY, "fail_usercopy", nil},
}

// prepareInjection reports whether fail-nth works for all three kinds.
func (a *agent) prepareInjection() (bool, error) {
	for _, i := range injectors {
		if _, err := os.Stat(debugfs + "/" + i.dir); err != nil {
			return false, nil //nolint:nilerr // A stock kernel has none.
		}
	}
	if err := errors.Join(a.tuneInjectors(debugfs), tryFailNth()); err != nil {
		return false, fmt.Errorf("set up fault injection: %w", err)
	}
	return true, nil
}

// tuneInjectors makes nothing fail: it says what a thread that arms its fail-nth is to count.
func (a *agent) tuneInjectors(root string) error {
	errs := []error{
		a.changes.set(root+"/failslab/ignore-gfp-wait", "N"),
		a.changes.set(root+"/fail_page_alloc/ignore-gfp-wait", "N"),
		a.changes.set(root+"/fail_page_alloc/ignore-gfp-highmem", "N"),
		a.changes.set(root+"/fail_page_alloc/min-order", "0"),
	}
	a.exempt = map[wire.Point_Kind]string{}
	for _, i := range injectors {
		// The kernel itself counts "times" down at each failure.
		dir := root + "/" + i.dir
		errs = append(errs, a.changes.keep(dir+"/times"), a.changes.set(dir+"/verbose", "0"), a.exemptFrom(i, dir))
	}
	return errors.Join(errs...)
}

func (a *agent) exemptFrom(i injector, dir string) error {
	if _, err := os.Stat(dir + "/reject-start"); err != nil || i.exempt == nil {
		return nil //nolint:nilerr // Before Linux 6.2 there is no such filter, and a sweep only misses more often.
	}
	kallsyms, err := os.Open("/proc/kallsyms")
	if err != nil {
		return err
	}
	defer kallsyms.Close()
	name, start, end, err := findFunction(kallsyms, i.exempt)
	if err != nil || name == "" {
		return err
	}
	a.exempt[i.kind] = name
	return errors.Join(a.changes.set(dir+"/stacktrace-depth", usualDepth),
		a.changes.set(dir+"/reject-start", "0x"+start), a.changes.set(dir+"/reject-end", "0x"+end))
}

// findFunction gives the addresses of the first of the functions that the kernel has.
func findFunction(kallsyms io.Reader, choices []string) (name, start, end string, err error) {
	// The choices are in one source file, so there is no need to read far beyond the first.
	const neighbourhood = 200
	lines, best := bufio.NewScanner(kallsyms), len(choices)
	for left := -1; left != 0 && lines.Scan(); left-- {
		address, rest, _ := strings.Cut(lines.Text(), " ")
		if name != "" && end == "" {
			end = address
		}
		_, symbol, _ := strings.Cut(rest, " ")
		// Newer kernels link a function's unlikely branches first, far from the function itself.
		cold := strings.HasSuffix(symbol, ".cold")
		symbol, _, _ = strings.Cut(symbol, ".")
		if rank := slices.Index(choices, symbol); rank >= 0 && rank < best && !cold {
			name, start, end, best, left = symbol, address, "", rank, neighbourhood
		}
	}
	return name, start, end, lines.Err()
}

// tryFailNth has the next user copy fail. Signals wait, since delivering one is a user copy too.
func tryFailNth() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	file, err := unix.Open(failNth, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(file) }()
	var all, before unix.Sigset_t
	all.Val[0] = ^uint64(0)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before); err != nil {
		return err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	// A page fault in between could take the failure, so try again.
	for range 5 {
		_, armed := unix.Write(file, []byte("1"))
		if _, err := unix.Write(file, []byte("0")); armed == nil && errors.Is(err, unix.EFAULT) {
			return nil
		}
	}
	return errors.New("fail-nth was armed, and nothing failed")
}
