package e2e_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// reachNoDriver are the ops that a plugin carries out by itself.
var reachNoDriver = []string{
	// They touch the plugin's own memory.
	"map_memory", "fill", "compare", "read", "drop_pages", "fork", "scribble",
	// They run and pause its threads.
	"start", "await", "sleep",
	// A pool is Go code, which reaches the driver only through create_srq and destroy.
	"create_pool", "pool_init", "pool_get", "pool_put", "pool_destroy", "query_pool",
	// The model has no kernel.
	"alloc_mr", "map_mr", "post_transfer", "check_transfer", "drain_qp",
}

// searches are tried in turn until one fails. The narrow ones come first only to save time.
var searches = [][]string{
	{"run", "--fault", "none", "--rule", "SRQ-3,CTX-11"},
	{"sweep", "--verb", "modify-qp/ud/sqd,resize-srq,close-xrcd,alloc-mw,alloc-td,alloc-parent-domain,advise-mr"},
	{"run", "--fault", "none", "--rule", "SRQ-13,CTX-6,DCA-7"},
	{"run", "--fault", "none", "--rule", "SRQ-14,SRQ-24,CTX-12"},
	{"run", "--fault", "none", "--api", "classic", "--rule", "CQ-1,CQ-3,CQ-8,QP-10,QP-11,QP-12,MEM-7,MEM-11"},
	{"run", "--fault", "none", "--rule", "CM-1,CM-3,CM-6"},
	{"run", "--fault", "none", "--api", "classic"},
	{"sweep"},
	{"stress", "--duration", "1m", "--episodes", "60", "--fail-fast"},
}

func TestNoVerbCanAlwaysRefuseOrDoNothing(t *testing.T) {
	parallel(t)
	plugin := []string{"--plugin", helpers + "/brokenverbs"}
	list := rdmacheck(t, "list", "defects", "--json")
	list.Expect(os.Symlink(helpers+"/brokenverbs", list.Dir+"/rdmacheck-plugin-brokenverbs")).To(Succeed())
	list.Env = append(list.Env, "PATH="+list.Dir)
	var defects []struct{ Name, Plugin string }
	list.Expect(json.Unmarshal([]byte(list.exits(0).output), &defects)).To(Succeed())

	planted, catching := map[string]bool{}, map[int]bool{}
	search := func(i int, defect string) *invocation {
		return rdmacheck(t, slices.Concat(searches[i], plugin, []string{"--seed", "1", "--defect", defect})...)
	}
	for _, defect := range defects {
		name, _, _ := strings.Cut(defect.Name, "/")
		_, op, _ := strings.Cut(name, ":")
		planted[name] = true
		if defect.Plugin != "brokenverbs" || slices.Contains(reachNoDriver, op) {
			continue
		}
		caught := -1
		for i := 0; i < len(searches) && caught < 0; i++ {
			if search(i, defect.Name).exits(0, 1, 3).ProcessState.ExitCode() == 1 {
				caught, catching[i] = i, true
			}
		}
		if caught < 0 {
			t.Errorf("no command fails with %s", defect.Name)
		} else {
			t.Logf("%-28s %s", defect.Name, strings.Join(searches[caught], " "))
		}
	}
	for _, op := range ops.All {
		list.Expect(planted).To(And(HaveKey("refuses:"+op.Name), HaveKey("idles:"+op.Name)))
	}
	// It was the defect that made each fail.
	for i := range catching {
		rdmacheck(t, slices.Concat(searches[i], plugin, []string{"--seed", "1"})...).exits(0)
	}
}

func TestAResizeThatIsAlwaysRefusedFailsEachCommand(t *testing.T) {
	parallel(t)
	// The profile of rxe says that it can resize, and that of the other says nothing.
	for _, planted := range [][]string{{"--defect", "cq-resize-always-refused"},
		{"--plugin", helpers + "/brokenverbs", "--defect", "refuses:resize_cq"}} {
		for _, command := range [][]string{
			{"run", "--rule", "CTX-11", "--fault", "none"}, {"sweep", "--verb", "resize-cq"},
			{"stress", "--duration", "1m", "--episodes", "60", "--fail-fast"},
		} {
			rdmacheck(t, slices.Concat(command, planted, []string{"--seed", "1"})...).exits(1).says("resize", "EINVAL")
		}
	}
}

func TestASweepFailsAQPThatIsGrantedOneAboveAnExactLimit(t *testing.T) {
	parallel(t)
	rdmacheck(t, "sweep", "--defect", "qp-one-above-the-limit", "--verb", "create-qp/rc").exits(1).
		says("max_send_wr past the limit is accepted")
}
