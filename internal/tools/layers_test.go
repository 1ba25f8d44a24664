package tools_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
)

const (
	harness = "harness"
	cli     = "harness/cli"
	pci     = "harness/pci"
	sdk     = "harness/sdk"
	wire    = "harness/wire"
	specs   = "specs"
	faults  = "faults"
	plugins = "plugins"
	agent   = "internal/agent"
	base    = "internal/base"
	engine  = "internal/engine"
	judge   = "internal/judge"
	lab     = "internal/lab"
	monitor = "internal/monitor"
	nic     = "internal/nic"
	ops     = "internal/ops"
	report  = "internal/report"
	verbs   = "internal/verbs"

	// Specs and faults play the same scenarios.
	scenario = "internal/scenario"

	lists     = base + "/lists"
	stress    = engine + "/stress"
	history   = stress + "/history"
	checker   = stress + "/checker"
	generator = stress + "/generator"
	runner    = stress + "/runner"

	// The host shares these with the other end of a link.
	agentRPC  = agent + "/agentpb"
	ftrace    = agent + "/ftrace"
	tunnel    = agent + "/tunnel"
	pluginRPC = verbs + "/pluginrpc"
	// Whoever has the kernel's headers compiles this.
	verbsModule = verbs + "/kernel/module"
)

// mayImport gives what the code in a folder may import besides that folder. A name stands for its subfolders too,
// unless they have a row of their own. Tests, and the tools, may import anything.
var mayImport = map[string][]string{
	// On the host, from the top down.
	"cmd":    {cli, specs, faults},
	cli:      {specs, harness, engine, lab, monitor, judge, report, agentRPC, ops, wire, base},
	specs:    {scenario, harness, ops, wire, base},
	faults:   {scenario, harness, ops, wire, base},
	scenario: {harness, ops, wire, base},
	harness:  {engine + "/session", lab, monitor, report, agentRPC, ops, wire, lists},
	engine:   {history, checker, generator, runner, harness, lab, monitor, judge, report, agentRPC, ops, wire, base},
	lab:      {monitor, judge, report, agentRPC, tunnel, pluginRPC, verbs + "/executor", verbsModule, ops, wire, base},
	monitor:  {judge, report, agentRPC, ftrace, ops, wire, base},
	report:   {ops, wire, base},

	// On the target, or in a plugin.
	"harness/cmd": {agent},
	agent:         {verbs + "/pattern", verbsModule, ops, wire, base},
	"examples":    {cli, specs, faults, harness, sdk, pci, wire},
	plugins:       {sdk, nic, verbs, pci, ops, wire, base},
	sdk:           {nic, verbs, pci, ops, wire, base},
	nic:           {verbs, pci, ops, wire, base},
	verbs:         {sdk + "/direct", tunnel, ops, wire, base},

	// Stress. The runner only records, and knows nothing of what is right.
	generator: {checker, history, harness, lab, report, ops, wire, lists},
	runner:    {history, ops, wire},

	// Pure. The judge takes types from report, and the decoder of known lists from yamlfile.
	judge:   {report, base + "/yamlfile", lists, ops, wire},
	checker: {history, ops, wire, lists},
	history: {wire},
	ops:     {wire},

	wire: {},
	pci:  {},
	base: {},
}

var (
	// forTests matches the packages that only tests and tools may import, such as labtest.
	forTests = regexp.MustCompile(`^internal/tools(/|$)|test$`)
	// notSource has dist, which may hold a copy of it.
	notSource = regexp.MustCompile(`^(\.git|dist|out)$|/testdata$`)
	pure      = []string{judge, checker, history, ops}
	doesIO    = regexp.MustCompile(`^(os|net|log|syscall|io/fs|golang.org/x/sys|google.golang.org/grpc)(/|$)`)
	vendors   = []string{plugins, "examples"}
	// vendorName is a string that code could compare with. Prose may name vendors.
	vendorName = regexp.MustCompile(`^.(rdma_)?(rxe|mlx5|hns|siw)\w*.$`)
)

func within(dir, folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") }

// rowOf is the nearest folder at or above dir that has a row, or else ".".
func rowOf(dir string) string {
	for dir != "." && mayImport[dir] == nil {
		dir = path.Dir(dir)
	}
	return dir
}

func allowed(row, imported string) bool {
	dir, ours := strings.CutPrefix(imported, "github.com/rdmacheck/rdmacheck/")
	if !ours {
		return !slices.Contains(pure, row) || !doesIO.MatchString(imported) || imported == "net/netip"
	}
	if forTests.MatchString(dir) {
		return false
	}
	return rowOf(dir) == row || slices.ContainsFunc(mayImport[row], func(folder string) bool {
		return within(dir, folder) && rowOf(dir) == rowOf(folder)
	})
}

func violationsIn(name string, file *ast.File) (found []string) {
	row := rowOf(path.Dir(name))
	if row == "." {
		return []string{name + " is in no folder of the table"}
	}
	for _, spec := range file.Imports {
		if !allowed(row, strings.Trim(spec.Path.Value, `"`)) {
			found = append(found, fmt.Sprintf("%s: %s may not import %s", name, row, spec.Path.Value))
		}
	}
	for node := range ast.Preorder(file) {
		literal, ok := node.(*ast.BasicLit)
		if ok && vendorName.MatchString(literal.Value) && !slices.Contains(vendors, row) {
			found = append(found, fmt.Sprintf("%s names the vendor %s", name, literal.Value))
		}
	}
	return found
}

func violations(tree fs.FS) (found []string, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path.Dir(name) == "internal" {
			if _, err := fs.Stat(tree, name+"/doc.go"); err != nil {
				found = append(found, name+" has no doc.go")
			}
		}
		if entry.IsDir() && (forTests.MatchString(name) || notSource.MatchString(name)) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err == nil {
			found = append(found, violationsIn(name, file)...)
		}
		return err
	})
	return found, err
}

func TestTheTreeKeepsToItsLayers(t *testing.T) {
	g, tree := NewWithT(t), os.DirFS("../..")
	for row := range mayImport {
		g.Expect(fs.Stat(tree, row)).Error().NotTo(HaveOccurred(), "a row outlives its folder")
	}
	found, err := violations(tree)
	g.Expect(err).NotTo(HaveOccurred())
	for _, violation := range found {
		t.Error(violation)
	}
}

func TestEachKindOfViolationIsNamed(t *testing.T) {
	const ours = `import "github.com/rdmacheck/rdmacheck/`
	for _, c := range []struct{ file, text, says string }{
		{"internal/lab/doc.go", ours + `internal/engine/run"`, `internal/lab may not import "github.com/`},
		{"internal/lab/doc.go", ours + `internal/agent"`, "internal/lab may not import"},
		{"internal/lab/doc.go", ours + `internal/tools/property"`, "internal/lab may not import"},
		{"internal/lab/doc.go", ours + `internal/lab/labtest"`, "internal/lab may not import"},
		{"internal/agent/doc.go", ours + `internal/monitor/kernellog"`, "internal/agent may not import"},
		{"specs/srq/a.go", ours + `plugins/rxe"`, "specs/srq/a.go: specs may not import"},
		{"specs/srq/a.go", ours + `harness/cli"`, "specs may not import"},
		{"internal/judge/doc.go", `import "os/exec"`, `internal/judge may not import "os/exec"`},
		{"internal/engine/doc.go", `const driver = "mlx5_ib"`, `names the vendor "mlx5_ib"`},
		{"internal/nic/a.go", "", "internal/nic has no doc.go"},
		{"internal/novel/doc.go", "", "internal/novel/doc.go is in no folder of the table"},
	} {
		NewWithT(t).Expect(violations(fstest.MapFS{c.file: {Data: []byte("package p\n" + c.text)}})).
			To(HaveExactElements(ContainSubstring(c.says)))
	}
}
