package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// A machine is a real one, which has other users and outlives us.
type machine struct {
	// dir holds all our files.
	dir string
	// taskName is what the kernel calls our plugin processes, and no other run's.
	taskName  string
	dedicated bool
	// changing is held while anything is made that has to be undone.
	changing sync.Mutex
	// claim is what all runs on the machine lock.
	claim *os.File
	// lifeline leads to the watcher.
	lifeline *os.File
}

// claimPath is a folder that every user can lock, and that leaves no file behind.
const claimPath = "/sys/kernel"

// journalPrefix starts the path of each of root's journals. A reboot undoes all that is in them.
func journalPrefix() string { return "/run/rdmacheck-" + bootID() + "-" }

// enter makes our folder and journal, and starts the watcher.
func enter() (m *machine, changes *journal, err error) {
	m = &machine{taskName: "rdmacheck-" + rand.Text()[:5]}
	if m.claim, err = os.Open(claimPath); err != nil {
		return nil, nil, err
	}
	if m.dir, err = os.MkdirTemp("", "rdmacheck-"); err != nil {
		return nil, nil, err
	}
	// An agent that may not write there changes nothing but its own folder.
	dir := filepath.Join(m.dir, "journal")
	if prefix := journalPrefix(); unix.Access(filepath.Dir(prefix), unix.W_OK) == nil {
		dir = prefix + rand.Text()
	}
	if err = os.Mkdir(dir, 0o700); err == nil {
		changes, err = takeJournal(dir)
	}
	if err == nil {
		err = changes.change(forRun, undo{Step: removeTree, Of: m.dir}, func() error { return m.startWatcher(changes) })
	}
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir), os.RemoveAll(m.dir))
	}
	return m, changes, nil
}

// The watcher waits for the lifeline to break, and then runs [Undo]. It is a shell so that killing
// all of rdmacheck by name spares it, and has the agent as an open file because the upload goes with the login.
const (
	watcherScript = `trap "" HUP INT TERM; read -r _ || exec /proc/self/fd/3 ` + agentpb.UndoArgument
	journalFD     = 4
	journalEnv    = "RDMACHECK_JOURNAL"
)

// startWatcher shares our locks with it, so that no other run starts before all is undone.
func (m *machine) startWatcher(changes *journal) error {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	var input *os.File
	if input, m.lifeline, err = os.Pipe(); err != nil {
		return err
	}
	defer input.Close()
	watcher := exec.Command("/bin/sh", "-c", watcherScript)
	watcher.Stdin, watcher.ExtraFiles = input, []*os.File{program, changes.lock, m.claim}
	watcher.Env, watcher.SysProcAttr = []string{journalEnv + "=" + changes.dir}, &syscall.SysProcAttr{Setsid: true}
	return watcher.Start()
}

// Undo cleans up after an agent that has been killed.
func Undo() error {
	return cleanUp(&journal{dir: os.Getenv(journalEnv), lock: os.NewFile(journalFD, "journal")})
}

func cleanUp(changes *journal) error {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	return errors.Join(changes.close(ctx), closeAbandoned(ctx, journalPrefix()))
}

// leave lets other runs in, and dismisses the watcher.
func (m *machine) leave() error {
	_, _ = m.lifeline.WriteString("\n") // Someone may have killed it.
	return unix.Flock(int(m.claim.Fd()), unix.LOCK_UN)
}

// take gives a dedicated run the machine to itself, since what it fills, sets and counts is machine-wide.
func (m *machine) take() error {
	how, refusal := unix.LOCK_SH, "another run of rdmacheck has this machine to itself, with --dedicated"
	if m.dedicated {
		how, refusal = unix.LOCK_EX, "--dedicated needs the machine to itself, and another run of rdmacheck is using it"
	}
	err := unix.Flock(int(m.claim.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s. Wait for that run to end; `lslocks` shows who holds %s", refusal, m.claim.Name())
	}
	return err
}

// alias gives the program a path whose last part is the task name.
func (m *machine) alias(program string) (string, error) {
	defer m.change()()
	program, err := filepath.Abs(program)
	if err != nil {
		return "", err
	}
	link := filepath.Join(m.dir, m.taskName)
	if err := os.Symlink(program, link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return link, nil
}

// change waits until nothing else is being made or undone. A guest has nothing to undo.
func (m *machine) change() (done func()) {
	if m == nil {
		return func() {}
	}
	m.changing.Lock()
	return m.changing.Unlock
}

// lacks says what it takes before the whole machine may be touched. A guest lacks nothing.
func (m *machine) lacks() string {
	var lacking []string
	if m != nil && !m.dedicated {
		lacking = append(lacking, "--dedicated")
	}
	if os.Geteuid() != 0 {
		lacking = append(lacking, "root")
	}
	return strings.Join(lacking, " and ")
}
