package target

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func writeProgram(g Gomega, path string, content []byte) string {
	g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	g.Expect(os.WriteFile(path, content, 0o755)).To(Succeed())
	return path
}

func elfHeader(g Gomega, machine elf.Machine) []byte {
	var header bytes.Buffer
	g.Expect(binary.Write(&header, binary.LittleEndian, elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1},
		Machine: uint16(machine), Version: 1})).To(Succeed())
	return header.Bytes()
}

func TestABuildIsChosenByWhatItRunsOn(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	native := writeProgram(g, dir+"/agent", elfHeader(g, elf.EM_X86_64))
	g.Expect(BuildFor("x86_64", native)).To(Equal(native))
	g.Expect(BuildFor("riscv64", native)).Error().To(MatchError(ContainSubstring(`"riscv64"`)))
	foreign := writeProgram(g, dir+"/arm64/agent", elfHeader(g, elf.EM_X86_64))
	g.Expect(BuildFor("aarch64", native)).Error().To(MatchError(ContainSubstring("no build for arm64 at " + foreign)))
	writeProgram(g, foreign, elfHeader(g, elf.EM_AARCH64))
	g.Expect(BuildFor("aarch64", native)).To(Equal(foreign))
}

// fakeSSH puts an ssh on PATH that runs login, and then its last argument as $command on this machine.
// The agent is echo. When the test ends, the machine's TMPDIR must be empty.
func fakeSSH(t *testing.T, login string) Access {
	t.Helper()
	g, bin, remote := NewWithT(t), t.TempDir(), filepath.Join(t.TempDir(), `a "b' $(exit) *`)
	g.Expect(os.Mkdir(remote, 0o755)).To(Succeed())
	writeProgram(g, bin+"/ssh", []byte("#!/bin/sh\nfor command; do :; done\n"+login+"\nexec sh -c \"$command\"\n"))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("BIN", bin)
	t.Setenv("TMPDIR", remote)
	t.Cleanup(func() { g.Expect(os.ReadDir(remote)).To(BeEmpty()) })
	return Access{Address: Address{host: "lab.invalid"}, Agent: "/bin/echo", Plugin: "/bin/echo"}
}

func TestTheBootstrapRunsTheAgentThatItIsSent(t *testing.T) {
	for name, login := range map[string]string{
		"a silent login":              "",
		"a banner":                    `printf 'Welcome\r\n\nno newline'`,
		"a login that logs a command": `echo "running $command"`,
	} {
		t.Run(name, func(t *testing.T) {
			g, access, n := NewWithT(t), fakeSSH(t, login), newNode(t.Context(), "", "", 1)
			channel, err := n.spawn(t.Context(), sshCommand(access))
			g.Expect(err).NotTo(HaveOccurred())
			defer n.Close()
			g.Expect(n.sendAgent(channel, access)).To(Equal(access.Plugin))
			<-n.alive.Done()
			g.Expect(n.refusal()).To(MatchError("ssh ended (exit status 0)"))
		})
	}
}

func TestAMachineThatCannotBeReachedSaysWhy(t *testing.T) {
	tool := func(name, script string) string {
		return "printf '#!/bin/sh\\n%s\\n' '" + script + "' >$BIN/" + name + "; chmod +x $BIN/" + name
	}
	for want, login := range map[string]string{
		"wrong SHA-256":        tool("head", `PATH=${PATH#*:}; head "$@" | tr E F`),
		`the kind "riscv64"`:   tool("uname", "echo riscv64"),
		"mktemp":               "export TMPDIR=$BIN/missing",
		"host key is unknown":  "echo Host key verification failed. >&2; exit 255",
		"Permission denied":    "echo Permission denied >&2; exit 255",
		"ended (exit status 9": "exit 9",
	} {
		t.Run(want, func(t *testing.T) {
			NewWithT(t).Expect(reach(t.Context(), fakeSSH(t, login))).Error().To(MatchError(ContainSubstring(want)))
		})
	}
}

func TestNamesGoToSSHAsArgumentsOfTheirOwn(t *testing.T) {
	g := NewWithT(t)
	words := sshCommand(Access{Address: Address{"me", "lab", "222"}, SSHConfig: "my config"}).Args
	g.Expect(words[len(words)-9:]).
		To(Equal([]string{"-F", "my config", "-l", "me", "-p", "222", "--", "lab", bootstrap}))
	g.Expect(words).To(ContainElements("BatchMode=yes", "StrictHostKeyChecking=yes"))
	g.Expect(strings.TrimPrefix(bootstrap, "sh -c ")).To(MatchRegexp(`^'[^'!\n]* ` + agentpb.ServeArgument + `'$`))
}
