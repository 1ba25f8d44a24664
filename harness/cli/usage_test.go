package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

func TestBadUsageExits2AndNamesTheChoices(t *testing.T) {
	t.Parallel()
	misspelt := newFolder(t).write("known.yaml", "version: 1\ndeviations:\n  - rool: SRQ-1\n")
	for _, c := range [][]string{
		{"frob", `unknown command "frob"`, "doctor"},
		{"run --frob", "unknown flag: --frob", "--fault"},
		{"run extra", `"extra"`},
		{"run --target moon", `unknown target "moon"`, "model, vm"},
		{"run --plugin acme,gamma", `unknown plugin "gamma"`, "acme, beta"},
		{"run --plugin ./absent", "./absent", "no such file"},
		{"run --plugin /bin/true", "/bin/true is no plugin"},
		{"run --plugin acme --plugin " + bin + "/rdmacheck-plugin-acme", "two plugins are called acme"},
		{"run --target vm --plugin acme", "acme has no device on the target vm"},
		{"run --target vm", "Leaving out beta on vm", "no plugin has a device on the target vm"},
		{"run --defect gremlin", `unknown defect "gremlin" for acme, beta`, "list defects"},
		{"run --defect limit-lost --plugin acme,beta", `unknown defect "limit-lost" for beta`},
		{"run --plugin acme --suite dcb --rule OPEN-9", `unknown suite "dcb"`, "basic, extra", "OPEN-1, LIMIT-1"},
		{"run --plugin acme --require wings", `unknown feature "wings"`, "xrc"},
		{"run --plugin acme --label-filter '('", "--label-filter", "Mismatched"},
		{"run --plugin acme --fault flood", `unknown fault "flood"`, "none, memory-pressure, qp-churn"},
		{"run --plugin acme --fault qp-churn:speed=1", `unknown qp-churn option "speed"`, "mix, rate, workers"},
		{"run --plugin acme --fault qp-churn:workers=0", "workers", "from 1 to 64"},
		{"run --plugin acme --fault qp-churn:mix=odd", "mix", "full, plain"},
		{"run --repeat 10000", "would run 180000 rules"},
		{"run --known " + misspelt, "line 3", "rool", "rule, check and observed"},
		{"run --plugin acme --out /dev/null/out", "--out", "not a directory"},
		{"sweep --target ssh://lab", "runs only on --target model or vm"},
		{"sweep --verb frob", `unknown verb "frob"`, "create-qp, "},
		{"sweep --shard 1/2", "--shard needs --seed"},
		{"stress", "give --duration"},
		{"stress --duration 1s --repeat 2", "stress has no --repeat"},
		{"stress --duration 1s --phase storm", `unknown phase "storm"`},
		{"stress --duration 1s --target ssh://lab --peer ssh://lab", "takes no peer"},
		{"stress --duration 1s --target ssh://lab --qps 4000", "needs --dedicated"},
		{"measure icm", `unknown feature "icm"; choose from dca, credit, srqpool, ctxmem`},
		{"measure --up-to 9", "--up-to takes a number from 10 to 10000"},
		{"measure --repeat 2", "neither --repeat nor --shard"},
		{"exec", "at least 1 arg"},
		{"exec --target model true", "exec needs --target vm"},
		{"exec --plugin acme true", "acme has no device"},
		{"exec --kernel 2.6 -- true", `unknown kernel "2.6"`},
		{"exec --timeout -1s true", "--timeout", "it takes a time"},
		{"exec --strict true", "--strict goes with --fault"},
		{"exec --fault none absent", "there is no program absent"},
		{"run --fault kill", "is for a program"},
		{"run --case rping", "--case goes with --workload"},
		{"run --timeout 1s", "--timeout is for a program"},
		{"run --workload pyverb", `unknown workload "pyverb"`, "admin, perftest"},
		{"run --workload perftest", "takes ib_send_bw", "install perftest"},
		{"run --workload " + misspelt, "line 2", "deviations", "the keys are version, name"},
		{"sweep true", "a command to sweep comes after --"},
		{"sweep --target model -- /bin/true", "only with --target vm"},
		{"sweep --workload admin -- /bin/true", "not both"},
		{"sweep --verb probe -- /bin/true", "--verb goes with no program"},
		{"sweep --point cm_req_handler", "--point goes with"},
		{"sweep --jobs 0", "--jobs takes a number"},
		{"exec --timeout 1s --gdb true", "--timeout does not go with --gdb"},
		{"shell --target model", "shell needs --target vm"},
		{"shell --writable absent", "--writable", "no such file"},
		{"run --gdb", "--gdb goes with --target vm"},
		{"run --target vm --keep", "--keep", "needs a terminal"},
		{"replay --keep --shrink file.json", "neither --shrink nor --emit-c"},
		{"list things", `unknown list "things"`, "rules, faults, defects, plugins"},
		{"doctor --plugin gamma", `unknown plugin "gamma"`},
		{"plugin check absent", "absent is no plugin's binary"},
		{"report marge", `unknown command "marge"`},
		{"report merge", "requires at least 1 arg"},
		{"report merge nowhere", "no such file"},
		{"report html", "requires at least 1 arg"},
		{"report html .", "has no report.json"},
		{"report html " + stored + "/run --out /dev/null/out", "--out: mkdir"},
	} {
		refused := rdmacheck(t, report.ExitUsage, c[0], c[1:]...)
		refused.Expect(os.ReadDir(refused.dir)).To(BeEmpty(), c[0])
	}
}

var stored, _ = filepath.Abs("../../internal/report/testdata/schema-1")

func TestBisectGetsTheStatusesThatGitTakes(t *testing.T) {
	t.Parallel()
	rdmacheck(t, 0, passingRun+" --bisect")
	rdmacheck(t, 1, failingRun+" --bisect")
	rdmacheck(t, 125, "run --bisect --plugin acme --suite extra", "no spec ran to a verdict")
	rdmacheck(t, 128, passingRun+" --bisect --rule OPEN-9")
	rdmacheck(t, 128, "sweep --frob --bisect", "unknown flag")
}

func TestListAndDoctorSeeWhatIsInstalled(t *testing.T) {
	t.Parallel()
	rdmacheck(t, 0, "list faults", "memory-pressure", "workers=2")
	rdmacheck(t, 0, "list rules", "LIMIT-1  basic  3 specs")
	rdmacheck(t, 0, "list plugins", bin+"/rdmacheck-plugin-beta  model, host, ssh")
	rdmacheck(t, 0, "__complete run --fault qp-churn+m", "qp-churn+memory-pressure\n")
	rdmacheck(t, 0, "__complete list d", "defects\n")
	rdmacheck(t, 3, "doctor --target model --plugin acme --plugin /bin/true", "ok       plugin acme",
		"MISSING  plugin /bin/true", "fix: rdmacheck plugin check /bin/true")
}

func TestAReportOpensInEachEncodingThatSaysWhatItIs(t *testing.T) {
	t.Parallel()
	run := rdmacheck(t, 0, passingRun)
	for _, e := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		saved, err := e.NewEncoder().String(run.file("out/report.json"))
		page := rdmacheck(t, 0, "report html "+run.write("saved/report.json", saved), "The page is out/report.html\n")
		page.Expect(page.file("out/summary.md"), err).To(Equal(run.file("out/summary.md")))
	}
}
