package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestBadUsageExits2AndNamesTheChoices(t *testing.T) {
	parallel(t)
	misspelt := writeFile(t, t.TempDir()+"/known.yaml", "version: 1\ndeviations:\n  - rool: SRQ-1\n")
	noDevice, rxe := helpers+"/testmodel", bin+"/rdmacheck-plugin-rxe"
	for arguments, says := range map[string][]string{
		"frob":                                 {`unknown command "frob"`, "doctor"},
		"run --frob":                           {"unknown flag: --frob", "--fault"},
		"run extra":                            {"extra"},
		"run --target moon":                    {`unknown target "moon"`, "vm"},
		"run --device acme0":                   {"--device goes with --target host"},
		"run --kernel 2.6":                     {`unknown kernel "2.6"`, "stock, debian:6.1, debug, host"},
		"run --plugin acme":                    {`unknown plugin "acme"`, "rxe"},
		"run --plugin ./absent":                {"./absent", "no such file"},
		"run --plugin /bin/true":               {"/bin/true is no plugin"},
		"run --target=":                        {"unknown target", "model, vm"},
		"run --kernel stock":                   {"--kernel goes with --target vm"},
		"run --target vm --plugin " + noDevice: {"testmodel has no device on the target vm"},
		"run --plugin rxe,acme":                {`unknown plugin "acme"`, "hns, mlx5, rxe"},
		"run --plugin rxe --plugin " + rxe:     {"two plugins are called rxe"},
		"run --defect gremlin":                 {`unknown defect "gremlin"`, "list defects"},
		"run --defect credit-counted-twice --plugin hns": {`unknown defect "credit-counted-twice" for hns`},
		"run --defect srq-limit-event-lost --target vm":  {"--defect goes with --target model"},
		"exec --target model true":                       {"exec needs --target vm"},
		"exec --plugin " + noDevice + " true":            {"testmodel has no device"},
		"run --suite dcb":                                {`unknown suite "dcb"`, "srq, srqpool"},
		"run --rule SRQ-99":                              {`unknown rule "SRQ-99"`, "SRQ-25, POOL-1"},
		"run --require wings":                            {`unknown feature "wings"`, "srq-resize"},
		"run --seed minus":                               {"--seed", "whole number"},
		"run --label-filter (":                           {"--label-filter", "Mismatched"},
		"run --fault flood":                              {`unknown fault "flood"`, "none, memory-pressure, qp-churn"},
		"run --fault qp-churn:speed=1":                   {`unknown qp-churn option "speed"`, "mix, rate, workers"},
		"run --fault qp-churn:workers=0":                 {"workers", "from 1 to 64"},
		"run --fault qp-churn:mix=odd":                   {"mix", "full, plain"},
		"run --fault none+qp-churn":                      {"combines with nothing"},
		"run --known absent.yaml":                        {"absent.yaml", "no such file"},
		"run --known /dev/zero":                          {"over the limit"},
		"run --known " + misspelt:                        {"line 3", "rool", "rule, check and observed"},
		"run --out /dev/null/out":                        {"--out", "not a directory"},
		"run --repeat 0":                                 {"--repeat", "from 1 to 10000"},
		"run --module a.ko":                              {"go with --target vm"},
		"run --target vm --module /bin/true":             {"/bin/true is no kernel module"},
		"run --target vm --rdma-core /bin":               {"/bin has no libibverbs.so.1"},
		"sweep --verb frob":                              {`unknown verb "frob"`, "create-qp, modify-qp"},
		"sweep --verb reg-mr/huge":                       {"reg-mr/small, reg-mr/large"},
		"exec":                                           {"at least 1 arg"},
		"exec --kernel 2.6 -- true":                      {`unknown kernel "2.6"`},
		"list things":                                    {`unknown list "things"`, "rules, faults, defects, plugins"},
		"doctor --plugin acme":                           {`unknown plugin "acme"`},
	} {
		run := rdmacheck(t, strings.Fields(arguments)...).exits(2).says(says...)
		run.Expect(os.ReadDir(run.Dir)).To(BeEmpty(), arguments)
	}
}

func TestExecRunsAProgramBesideTheDevice(t *testing.T) {
	parallel(t)
	const script = `echo "$1" $(ls /sys/class/infiniband) $(cat here) $(cat); echo changed > here; exit 42`
	run := rdmacheck(t, "exec", "--", "sh", "-c", script, "sh", "$(stays; text)")
	writeFile(t, filepath.Join(run.Dir, "here"), "file")
	run.Stdin = strings.NewReader("input")
	run.exits(42).says("$(stays; text) rxe0 file input\n")
	run.Expect(run.file("here")).To(Equal("file"))
}

func TestExecReportsAPanic(t *testing.T) {
	parallel(t)
	rdmacheck(t, "exec", "sh", "-c", "echo c > /proc/sysrq-trigger").exits(1).
		says("the kernel reported a bug: panic: sysrq triggered crash")
}

func TestEveryRuleHasSpecsAndTheReferenceIsCurrent(t *testing.T) {
	parallel(t)
	list := rdmacheck(t, "list", "rules", "--json").exits(0)
	var rules []struct {
		ID    string
		Specs []struct{ Name string }
	}
	list.Expect(json.Unmarshal([]byte(list.output), &rules)).To(Succeed())
	var ids, want []string
	names := map[string]bool{}
	for _, rule := range rules {
		ids = append(ids, rule.ID)
		list.Expect(rule.Specs).NotTo(BeEmpty(), rule.ID)
		for _, spec := range rule.Specs {
			// A rerun selects by a part of the name, and must find one spec.
			for name := range names {
				list.Expect(strings.Contains(name, spec.Name) || strings.Contains(spec.Name, name)).
					To(BeFalse(), "%s and %s", name, spec.Name)
			}
			names[spec.Name] = true
		}
		clear(names)
	}
	for prefix, count := range map[string]int{"SRQ": 25, "POOL": 12, "DCA": 24, "CREDIT": 20, "CTX": 11} {
		want = append(want, firstRules(prefix, count)...)
	}
	list.Expect(ids).To(ConsistOf(want))

	page, err := os.ReadFile(root + "/docs/rules.md")
	list.Expect(err).NotTo(HaveOccurred())
	list.Expect(rdmacheck(t, "list", "rules", "--markdown").exits(0).output).
		To(Equal(string(page)), "run `make generate`")
}

func TestListAndDoctorSeeWhatIsInstalled(t *testing.T) {
	parallel(t)
	rdmacheck(t, "list", "faults").exits(0).says("memory-pressure", "workers=2")
	rdmacheck(t, "list", "plugins", "--json").exits(0).says(`"name": "rxe"`, bin)
	rdmacheck(t, "doctor").exits(0).says("QEMU", "kernel stock", "with rdma-core")
}
