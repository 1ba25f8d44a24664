package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// goIn runs go in a module, with no proxy to fetch anything from.
func goIn(t *testing.T, module, cgo string, arguments ...string) *invocation {
	t.Helper()
	i := command(t, "go", arguments...)
	i.Dir, i.Env = module, append(i.Env, "CGO_ENABLED="+cgo, "GOPROXY=off")
	return i
}

// placeProgram puts rdmacheck in a new folder.
func placeProgram(t *testing.T, dir string) string {
	t.Helper()
	g := NewWithT(t)
	g.Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	g.Expect(os.Link(bin+"/rdmacheck", dir+"/rdmacheck")).To(Succeed())
	return dir + "/rdmacheck"
}

func linkToCheckout(t *testing.T, link, inCheckout string) {
	t.Helper()
	g := NewWithT(t)
	target, err := filepath.Abs(filepath.Join(root, inCheckout))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Symlink(target, link)).To(Succeed())
}

// installedCopy has the layout of an install. Its source is this checkout, whose packages Go has cached.
func installedCopy(t *testing.T) string {
	t.Helper()
	prefix := t.TempDir()
	program := placeProgram(t, prefix+"/lib/rdmacheck")
	linkToCheckout(t, prefix+"/lib/rdmacheck/src", ".")
	NewWithT(t).Expect(os.Symlink(program, prefix+"/rdmacheck")).To(Succeed())
	return prefix + "/rdmacheck"
}

// oddProfile differs from the generic model in each value.
const oddProfile = `Profile: &wire.Profile{
	SrqDepth: wire.Rounding_POWER_OF_TWO_LESS_ONE.Enum(), SrqQueryIsExact: new(true),
	SrqZeroMaxWr: wire.Errno_EINVAL.Enum(), SrqZeroMaxSge: wire.Errno_EINVAL.Enum(),
	SrqFullAndMalformed: wire.Errno_ENOMEM.Enum(), SrqFull: wire.Errno_ENOSPC.Enum(),
	SrqTooManyEntries: wire.Errno_ENOMEM.Enum(), SrqAboveLimit: wire.Errno_ENOMEM.Enum(),
	SrqLimitFiresFromBelow: true, SrqHasOwnPd: true,
	SrqResizeRefusal: wire.Errno_ENOSYS.Enum(), PostRecvWithSrq: wire.Errno_ENOMEM.Enum(),
	BadReceiveKey: &wire.Statuses{Receiver: wire.Status_LOC_QP_OP_ERR, Sender: wire.Status_REM_ACCESS_ERR},
	ShortReceive: &wire.Statuses{Receiver: wire.Status_GENERAL_ERR, Sender: wire.Status_REM_OP_ERR},`

func TestANewPluginBuildsAndPassesAsTheGuideSays(t *testing.T) {
	parallel(t)
	program := installedCopy(t)
	written := command(t, program, "plugin", "new", "acme").exits(0).says("cd rdmacheck-plugin-acme")
	module := written.Dir + "/rdmacheck-plugin-acme"
	plugin := module + "/rdmacheck-plugin-acme"

	goIn(t, module, "1", "build", "-ldflags=-s").exits(0)
	command(t, program, "plugin", "check", plugin).exits(0).says("ok      verbs: handles", "cannot run on --target vm")
	run := command(t, program, "run", "--plugin", plugin, "--suite", "srq", "--fault", "none").exits(0)
	run.Expect(len(run.report().with("pass"))).To(BeNumerically(">=", 40))
	run.Expect(run.report().with("skipped")).NotTo(BeEmpty(), "the profile is empty")

	writeFile(t, module+"/main.go",
		strings.Replace(written.file("rdmacheck-plugin-acme/main.go"), "Profile: &wire.Profile{", oddProfile, 1))
	goIn(t, module, "0", "build", "-ldflags=-s").exits(0)
	command(t, program, "plugin", "check", plugin).exits(0).
		says("note    verbs: service: it runs on the model only, as a build without cgo does")
	run = command(t, program, "run", "--plugin", plugin, "--suite", "srq", "--fault", "none").exits(0)
	run.Expect(run.report().with("skipped")).To(BeEmpty())
}

func TestANewPluginFindsACheckoutWhosePathHasSpaces(t *testing.T) {
	parallel(t)
	checkout, module := t.TempDir()+"/my checkout (old)", t.TempDir()+"/a plugin/of mine"
	program := placeProgram(t, checkout+"/bin")
	command(t, program, "plugin", "new", "acme", "--dir", module).exits(3).
		says("neither in " + checkout + "/bin/src nor in " + checkout)
	for _, name := range []string{"go.mod", "go.sum", "harness", "internal", "specs", "faults"} {
		linkToCheckout(t, checkout+"/"+name, name)
	}
	command(t, program, "plugin", "new", "acme", "--dir", module).exits(0)
	// This resolves each import as a build does, which at a new path would have to compile everything.
	goIn(t, module, "1", "list", "-deps", "-f", "{{.Dir}}", ".", "github.com/rdmacheck/rdmacheck/harness/cli").exits(0).
		says(checkout + "/harness/sdk\n")
}

func TestPluginNewRefusesAndLosesNothing(t *testing.T) {
	parallel(t)
	program := installedCopy(t)
	for _, name := range []string{"", "Acme", "../acme", "a b", `a"b`, "_acme", strings.Repeat("a", 65)} {
		refused := command(t, program, "plugin", "new", name).exits(2).says("is no name for a plugin")
		refused.Expect(os.ReadDir(refused.Dir)).To(BeEmpty())
	}
	for dir, says := range map[string]string{".": "is not empty", "main.go": "not a directory",
		"main.go/below": "not a directory"} {
		refused := command(t, program, "plugin", "new", "acme", "--dir", dir)
		writeFile(t, refused.Dir+"/main.go", "mine")
		refused.exits(2).says(says)
		refused.Expect(refused.file("main.go")).To(Equal("mine"))
		refused.Expect(os.ReadDir(refused.Dir)).To(HaveLen(1))
	}
	empty := command(t, program, "plugin", "new", "acme", "--dir", ".").exits(0)
	empty.Expect(empty.file("go.mod")).To(HavePrefix("module rdmacheck-plugin-acme\n"))
	command(t, program, "plugin", "frob").exits(2).says(`unknown command "frob"`, "check")
}
