package e2e_test

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sys/unix"
)

// A terminal is the one on which a user has started rdmacheck.
type terminal struct {
	*invocation
	keyboard *os.File
	screen   *gbytes.Buffer
	modes    unix.Termios
}

// onTerminal starts the program on 31 rows of 97 columns.
func (i *invocation) onTerminal() *terminal {
	i.THelper()
	keyboard, tty, err := pty.Open()
	i.Expect(err).NotTo(HaveOccurred())
	defer tty.Close()
	t := &terminal{invocation: i, keyboard: keyboard, screen: gbytes.NewBuffer()}
	t.resize(31, 97)
	t.modes = t.currentModes()
	i.Env = append(i.Env, "SHELL=/bin/sh", "ENV=", "PS1=ready> ", "PATH=/usr/bin:/bin:"+os.Getenv("PATH"))
	i.Stdin, i.Stdout, i.Stderr = tty, tty, tty
	i.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	i.Expect(i.Start()).To(Succeed())
	go func() {
		// This ends with the program, which alone holds the other end.
		_, _ = io.Copy(t.screen, keyboard)
		_ = t.screen.Close()
	}()
	i.t.Cleanup(func() {
		i.output = string(t.screen.Contents())
		_ = keyboard.Close()
	})
	return t
}

func (t *terminal) currentModes() unix.Termios {
	t.THelper()
	modes, err := unix.IoctlGetTermios(int(t.keyboard.Fd()), unix.TCGETS)
	t.Expect(err).NotTo(HaveOccurred())
	return *modes
}

func (t *terminal) resize(rows, columns uint16) {
	t.THelper()
	t.Expect(pty.Setsize(t.keyboard, &pty.Winsize{Rows: rows, Cols: columns})).To(Succeed())
}

func (t *terminal) press(keys string) *terminal {
	t.THelper()
	t.Expect(t.keyboard.WriteString(keys)).Error().NotTo(HaveOccurred())
	return t
}

// shows waits for each text in turn, after all that has been waited for before.
func (t *terminal) shows(texts ...string) *terminal {
	t.THelper()
	for _, text := range texts {
		pattern := regexp.QuoteMeta(strings.ReplaceAll(text, "\n", "\r\n"))
		t.Eventually(t.screen, 3*time.Minute).Should(gbytes.Say("%s", pattern))
	}
	return t
}

// enter types a line at the next prompt. It waits for the echo before the line runs, since that may end the guest.
func (t *terminal) enter(line string) *terminal {
	t.THelper()
	return t.shows("ready> ").press(line).shows(line).press("\r")
}

// ends also checks that the terminal is as it was.
func (t *terminal) ends(status int) {
	t.THelper()
	_ = t.Wait()
	t.Expect(t.ProcessState.ExitCode()).To(Equal(status))
	t.Expect(t.currentModes()).To(Equal(t.modes))
}
