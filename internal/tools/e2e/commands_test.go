package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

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
	for prefix, count := range map[string]int{"SRQ": 25, "POOL": 12, "DCA": 24, "CREDIT": 20, "CTX": 12,
		"SEND": 15, "MEM": 11, "CQ": 9, "QP": 13, "LIMIT": 5, "CM": 11, "KERN": 10, "STORE": 4,
		"EVENT": 4, "PKT": 3, "PEER": 14, "RING": 1, "LINK": 4, "FW": 4, "RESET": 5} {
		want = append(want, firstRules(prefix, count)...)
	}
	list.Expect(ids).To(ConsistOf(want))

	page, err := os.ReadFile(root + "/docs/rules.md")
	list.Expect(err).NotTo(HaveOccurred())
	list.Expect(rdmacheck(t, "list", "rules", "--markdown").exits(0).output).
		To(Equal(string(page)), "run `make generate`")
}

func TestDoctorSeesWhatAGuestNeeds(t *testing.T) {
	parallel(t)
	rdmacheck(t, "doctor").exits(0).says("QEMU", "kernel stock", "with rdma-core")
}
