package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// A newMachine is a copy of the Makefile and its scripts, with a PATH on which apt and Go only take notes.
type newMachine struct {
	t   *testing.T
	dir string
}

var stubs = map[string]string{
	"dpkg-query": `grep -qx -- "$4" "$HOME/installed" && echo installed`,
	"apt-get": `case $1 in
		update) echo update >>"$HOME/changes" ;;
		install) echo "apt-get is installing"; echo "$*" >>"$HOME/changes"; printf '%s\n' "$@" >>"$HOME/installed" ;;
		esac`,
	"id":   `echo 1000`,
	"sudo": `exec "$@"`,
	"gcc":  `grep -qx libibverbs-dev "$HOME/installed"`,
	"go": `case $* in
		"env CC") echo gcc ;;
		"env GOHOSTARCH") echo amd64 ;;
		build* | test*) echo "go $1 ran" ;;
		esac`,
}

func aNewMachine(t *testing.T) newMachine {
	t.Helper()
	g, m := NewWithT(t), newMachine{t, t.TempDir()}
	checkout, err := filepath.Abs(root)
	g.Expect(err).NotTo(HaveOccurred())
	writeFile(t, m.dir+"/installed", "")
	for name, script := range stubs {
		writeFile(t, m.dir+"/sources/"+name, "#!/bin/sh\n"+script+"\n")
	}
	// Another process writes the programs, since a file that this one has open when it forks cannot be run.
	command(t, "sh", "-c", `cd "$1" && cp -R --parents Makefile scripts internal/base/fix/packages.txt "$0" && `+
		`cd "$0" && cp -R sources path && chmod +x path/*`, m.dir, checkout).exits(0)
	for _, name := range strings.Fields("make sh awk sed grep sort xargs echo env dirname mkdir mktemp mv rm") {
		program, err := exec.LookPath(name)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.Symlink(program, m.dir+"/path/"+name)).To(Succeed())
	}
	return m
}

func (m newMachine) run(program string, arguments ...string) *invocation {
	i := command(m.t, program, arguments...)
	i.Dir, i.Env = m.dir, []string{"HOME=" + m.dir, "PATH=" + m.dir + "/path", "SHELL=/bin/sh"}
	return i
}

func (m newMachine) make(arguments ...string) *invocation { return m.run("make", arguments...) }

// onTerminal runs a command line at which somebody types.
func (m newMachine) onTerminal(line, typed string) *invocation {
	i := m.run("script", "--quiet", "--return", "--command", line, "/dev/null")
	i.Stdin = strings.NewReader(typed)
	return i
}

// changes is what apt-get was asked to do as root.
func (m newMachine) changes() string {
	changes, _ := os.ReadFile(m.dir + "/changes")
	return string(changes)
}

func TestConsentOnlyThreeTargetsInstall(t *testing.T) {
	parallel(t)
	targets := regexp.MustCompile(`(?m)^  make (\S+)`).
		FindAllStringSubmatch(aNewMachine(t).make("help").exits(0).output, -1)
	NewWithT(t).Expect(len(targets)).To(BeNumerically(">", 10))
	for _, match := range targets {
		target := match[1]
		t.Run(target, func(t *testing.T) {
			m := aNewMachine(t)
			i := m.make(target, "PREFIX="+m.dir+"/prefix", "ARGS=--help").exits(0, 2)
			if slices.Contains([]string{"run", "test", "setup"}, target) {
				i.Expect(i.output).To(MatchRegexp(`(?s)Missing packages: [^\n]*qemu-system-x86.*apt-get is installing`))
				return
			}
			i.Expect(m.changes()).To(BeEmpty())
			if target == "help" || target == "uninstall" {
				return
			}
			// The advice must be enough.
			advice := regexp.MustCompile(`Missing packages: .*\n.*make setup (FOR=\S+)`).FindStringSubmatch(i.output)
			i.Expect(advice).NotTo(BeNil())
			m.make("setup", advice[1]).exits(0)
			i.Expect(m.make(target, "PREFIX="+m.dir+"/prefix").exits(0, 2).output).NotTo(ContainSubstring("Missing"))
		})
	}
}

func TestConsentABuildNeedsOnlyACompilerAndHeaders(t *testing.T) {
	parallel(t)
	m := aNewMachine(t)
	i := m.make("build").exits(2).says("Missing packages: gcc libc6-dev libibverbs-dev\n")
	i.Expect(i.output).NotTo(ContainSubstring("go build ran"))
	// The compiler finds the headers now, though it is from no package.
	writeFile(t, m.dir+"/installed", "libibverbs-dev\n")
	m.make("build").exits(0).says("go build ran")
	i.Expect(m.changes()).To(BeEmpty())
}

func TestConsentIsAskedOnATerminal(t *testing.T) {
	parallel(t)
	for _, c := range []struct {
		line, typed string
		installs    bool
	}{
		{"make test", "y\n", true},
		{"make test", "n\n", false},
		{"make run", "\n", false},
		{"make setup", "\x04", false},
		{"make setup </dev/null", "no\n", false},
		{"make setup >log 2>&1", "Yes\n", true},
	} {
		m, status, changes := aNewMachine(t), 2, BeEmpty()
		if c.installs {
			status, changes = 0, ContainSubstring("install")
		}
		i := m.onTerminal(c.line, c.typed).exits(status).says("Missing packages: ", "qemu-system-x86", "[y/N]")
		i.Expect(m.changes()).To(changes, "%+v", c)
	}
	i := aNewMachine(t).onTerminal("make setup RDMACHECK_INSTALL=yes", "").exits(0).
		says("Missing packages: ", "apt-get is installing")
	i.Expect(i.output).NotTo(ContainSubstring("[y/N]"))
}

func TestConsentCanBeWithheld(t *testing.T) {
	parallel(t)
	m := aNewMachine(t)
	for _, target := range []string{"run", "test", "setup"} {
		m.make(target, "RDMACHECK_INSTALL=no").exits(2).
			says("Nothing was installed", "apt-get install", "qemu-system-x86")
	}
	m.onTerminal("RDMACHECK_INSTALL=no make setup", "y\n").exits(2).says("Nothing was installed")
	m.make("setup", "RDMACHECK_INSTALL=false").exits(2).says("'false'; choose from ask, yes, no")
	i := m.make("setup", "FOR=tset run").exits(2).says("no job 'tset'")
	i.Expect(m.changes()).To(BeEmpty())

	// It stops nothing where nothing is missing.
	m.make("setup", "FOR=test").exits(0)
	changes := m.changes()
	m.make("test", "RDMACHECK_INSTALL=no").exits(0).says("go test ran")
	i.Expect(m.changes()).To(Equal(changes))
}

func TestConsentElsewhereThanDebianPackagesAreOnlyNamed(t *testing.T) {
	parallel(t)
	m := aNewMachine(t)
	NewWithT(t).Expect(os.Remove(m.dir + "/path/dpkg-query")).To(Succeed())
	NewWithT(t).Expect(os.Symlink("id", m.dir+"/path/dnf")).To(Succeed())
	i := m.make("run").exits(2).says("Debian's names: ", "libibverbs-dev", "sudo dnf install ",
		" qemu-system-x86-core ",
		" rdma-core-devel ")
	writeFile(t, m.dir+"/installed", "libibverbs-dev\n")
	m.make("build").exits(0)
	i.Expect(m.changes()).To(BeEmpty())
}
