package target

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
)

// The bootstrap prints the mark without containing it, since a login script may show the command.
const architectureMark = "rdmacheck-architecture "

// bootstrap is all that the other machine's shell is ever given, so no name or path can become code.
// It has no quote, newline or ! that a login shell other than sh would read differently.
const bootstrap = `sh -c '` +
	`dir=$(mktemp -d "${TMPDIR:-/tmp}/rdmacheck-XXXXXXXX") || exit; ` +
	`trap "rm -rf \"\$dir\"" EXIT; trap "exit 1" HUP INT PIPE TERM; ` +
	`echo "rdmacheck-architecture" "$(uname -m)"; read -r size sum || exit; ` +
	`head -c "$size" >"$dir/rdmacheck-agent" || exit; ` +
	`[ "$(sha256sum <"$dir/rdmacheck-agent")" = "$sum  -" ] || ` +
	`{ echo "the agent arrived with a wrong SHA-256" >&2; exit 1; }; ` +
	`chmod 700 "$dir/rdmacheck-agent" && TMPDIR=$dir "$dir/rdmacheck-agent" ` + agentpb.ServeArgument + `'`

// plainPath has no word that a shell would expand, or that ssh would take for an option.
var plainPath = regexp.MustCompile(`^( ?[\pL\pN_./][\pL\pM\pN_./@+,:=-]*)+$`)

// CheckSSHConfig refuses a file that is missing, or whose path ssh could run as code.
func CheckSSHConfig(path string) error {
	if !plainPath.MatchString(path) {
		return fmt.Errorf(
			"for a jump host, ssh hands %q to a shell unquoted; use a path of letters, digits and _./@+,:=-", path)
	}
	_, err := os.Stat(path)
	return err
}

// sshCommand leaves keys, the agent, known hosts and jump hosts to the user's own ssh. What is
// set here wins over its configuration.
func sshCommand(access Access) *exec.Cmd {
	arguments := []string{"-T", "-a", "-x"}
	for _, option := range []string{
		"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no", "ConnectTimeout=30",
		"ServerAliveInterval=5", "ServerAliveCountMax=4", "ClearAllForwardings=yes", "ControlMaster=no",
		"RemoteCommand=none",
	} {
		arguments = append(arguments, "-o", option)
	}
	arguments = slices.Concat(arguments, flagIfSet("-F", access.SSHConfig), flagIfSet("-l", access.Address.user),
		flagIfSet("-p", access.Address.port))
	return exec.Command("ssh", append(arguments, "--", access.Address.host, bootstrap)...)
}

func flagIfSet(flag, value string) []string {
	if value == "" {
		return nil
	}
	return []string{flag, value}
}

// sendAgent answers the bootstrap, and returns the build of the plugin that fits the machine.
func (n *Node) sendAgent(channel net.Conn, access Access) (plugin string, err error) {
	var architecture string
	// A login script may print first.
	for found := false; !found; {
		line, err := tunnel.ReadLine(channel)
		if err != nil {
			return "", n.refusal()
		}
		_, architecture, found = strings.Cut(line, architectureMark)
	}
	path, err := BuildFor(architecture, access.Agent)
	if err != nil {
		return "", err
	}
	if plugin, err = BuildFor(architecture, access.Plugin); err != nil {
		return "", err
	}
	agent, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if _, err := fmt.Fprintf(channel, "%d %x\n%s", len(agent), sha256.Sum256(agent), agent); err != nil {
		return "", n.refusal()
	}
	return plugin, nil
}

// refusal gives ssh's own words for why it has ended.
func (n *Node) refusal() error {
	n.disconnect()
	ended, _ := errors.AsType[linkError](context.Cause(n.alive))
	if strings.Contains(ended.lastWords, "Host key verification failed") {
		return fmt.Errorf(
			"its host key is unknown or has changed. Check the key, and accept it once with ssh itself.\n%s",
			ended.lastWords)
	}
	return errors.New(cmp.Or(ended.lastWords, ended.exit))
}

func (n *Node) upload(path string) error {
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	uploaded, err := n.Agent.Upload(n.alive, &agentpb.Program{Data: program})
	if err != nil {
		return fmt.Errorf("upload %s: %w", path, withoutStatus(err))
	}
	if sum := sha256.Sum256(program); !bytes.Equal(sum[:], uploaded.GetSha256()) {
		return fmt.Errorf("%s arrived with a wrong SHA-256", path)
	}
	n.pluginPath = uploaded.GetPath()
	return nil
}

// accessFix goes by the words of ssh, which has one exit status for all its failures.
func accessFix(access Access, err error) string {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	login := slices.Concat(flagIfSet("-F", access.SSHConfig), flagIfSet("-p", access.Address.port))
	destination := shellquote.Join(append(login,
		strings.TrimPrefix(access.Address.user+"@"+access.Address.host, "@"))...)
	switch {
	case access.Address.Kind() == Host:
		return ""
	case says("no build for"):
		return "make arm64"
	case says("Permission denied ("):
		return "ssh-copy-id " + destination
	}
	return "ssh " + destination + " true"
}

// architectures are by the name that uname gives.
var architectures = map[string]struct {
	folder  string
	machine elf.Machine
}{"x86_64": {"amd64", elf.EM_X86_64}, "aarch64": {"arm64", elf.EM_AARCH64}}

// BuildFor returns the program if it runs on the architecture, or else its namesake in that
// architecture's folder beside it.
func BuildFor(uname, program string) (string, error) {
	architecture, ok := architectures[uname]
	if !ok {
		return "", fmt.Errorf("it is a machine of the kind %q, and only x86_64 and aarch64 are served", uname)
	}
	foreign := filepath.Join(filepath.Dir(program), architecture.folder, filepath.Base(program))
	for _, path := range []string{program, foreign} {
		if file, err := elf.Open(path); err == nil && file.Close() == nil && file.Machine == architecture.machine {
			return path, nil
		}
	}
	return "", fmt.Errorf("it is an %[1]s machine, and there is no build for %[1]s at %[2]s; "+
		"`make arm64` and `make dist` build them", architecture.folder, foreign)
}
