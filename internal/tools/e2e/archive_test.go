package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/tools/borrowed"
)

// onNewest takes the kernel, the library and QEMU from sid.
func onNewest(t *testing.T, name string, arguments ...string) *invocation {
	t.Helper()
	i := rdmacheck(t, slices.Concat([]string{name, "--kernel", "debian:latest", "--rdma-core", "debian:latest"},
		arguments)...)
	qemu, err := borrowed.NewestQEMU(t.Context())
	i.Expect(err).NotTo(HaveOccurred())
	i.Env = append(i.Env, "PATH="+filepath.Dir(qemu)+":"+os.Getenv("PATH"))
	return i
}

// conformsOnNewest names no version and no deviation, since sid moves.
func conformsOnNewest(t *testing.T, plugin string) (*invocation, report) {
	t.Helper()
	run := onNewest(t, "run", "--plugin", plugin, "--target", "vm", "--fault", "none", "--api", "classic",
		"--label-filter", "suite:srq || rule: containsAny {POOL-9,CREDIT-2,CREDIT-5,CTX-6,CTX-8,MEM-4}").exits(0)
	report := run.report()
	run.Expect(report).To(And(
		HaveField("Kernel", MatchRegexp(`^([7-9]|\d\d)\.`)), HaveField("RDMACore", MatchRegexp(`^([6-9]\d|\d{3})\.`)),
		HaveField("QEMU", MatchRegexp(`^\d\d\.`)), HaveField("CPUThreads", 2),
		HaveField("Config", ContainSubstring("\nCONFIG_INFINIBAND=m\n")), HaveField("Unmodelled", BeEmpty())))
	run.Expect(report.passesIn("srq")).To(BeNumerically(">=", 90))
	return run, report
}

func TestHnsConformsOnTheNewestStack(t *testing.T) {
	parallel(t)
	run, report := conformsOnNewest(t, "hns")
	run.Expect(report.Transport).To(Equal("vfio-user"))
	run.Expect(report.Swapped).To(ContainElement(And(
		HaveField("Name", "hns_roce_hw_v2"), HaveField("Compiled", true), HaveField("SHA256", HaveLen(64)))))
}

func TestMlx5ConformsOnTheNewestStack(t *testing.T) {
	parallel(t)
	run, report := conformsOnNewest(t, "mlx5")
	run.Expect(report.Transport).To(Equal("vfio-user"))
}

func TestRxeConformsOnTheNewestStackWhichThenNeedsNoMirror(t *testing.T) {
	parallel(t)
	_, report := conformsOnNewest(t, "rxe")
	// This machine's shell starts the library's own tool, and one C library must serve both.
	offline := onNewest(t, "exec", "--", "sh", "-c", "command -v ibv_devinfo && ibv_devinfo && env -i /bin/uname -r")
	offline.Env = append(offline.Env, "RDMACHECK_MIRROR="+closedMirror())
	offline.exits(0).says("rdma-core/debian-latest/", "PORT_ACTIVE", report.Kernel)
}

// TestTheModelAgreesWithRealRxeCheckByCheck has the deviations of 6.12, where the first two are gone.
func TestLinux61HasDeviationsOfItsOwnAndAStaleEntryIsReported(t *testing.T) {
	parallel(t)
	list := writeFile(t, t.TempDir()+"/mine.yaml", `version: 1
deviations:
  - {rule: SRQ-8, check: the limit after the event, observed: 5, function: f, reason: r}
  - {rule: SRQ-8, check: the limit after the event, observed: 6, kernel: "5.10", function: f, reason: r}
`)
	run := inGuest(t, "--kernel", "debian:6.1", "--rule", "SRQ-1,SRQ-8,SRQ-14,SRQ-19", "--fault", "none",
		"--api", "extended", "--known", list).exits(0)
	run.Expect(rulesOf(run.report().with("deviation"))).To(ConsistOf("SRQ-1", "SRQ-14", "SRQ-19"))
	run.Expect(run.report().StaleKnown).
		To(HaveExactElements(ContainSubstring(`mine.yaml:3: SRQ-8 "the limit after the event" no longer gives "5"`)))
}

func closedMirror() string {
	server := httptest.NewServer(nil)
	server.Close()
	return server.URL
}

func TestABadMirrorIsNamedAndLeavesNothingInTheCache(t *testing.T) {
	parallel(t)
	stranger, err := openpgp.NewEntity("stranger", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	forged := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if signer, err := clearsign.Encode(w, stranger.PrivateKey, nil); err == nil {
			_, _ = io.WriteString(signer, "Suite: unstable\n")
			_ = signer.Close()
		}
	}))
	defer forged.Close()
	empty := httptest.NewServer(http.NotFoundHandler())
	defer empty.Close()

	cache := t.TempDir()
	for mirror, says := range map[string]string{
		forged.URL: "has a bad signature", empty.URL: "has no dists/unstable/InRelease",
		closedMirror(): "connection refused", "mirror": "is no address",
	} {
		for _, flag := range []string{"--kernel", "--rdma-core"} {
			run := inGuest(t, flag, "debian:latest")
			run.Env = append(run.Env, "RDMACHECK_MIRROR="+mirror, "XDG_CACHE_HOME="+cache)
			run.exits(3).says(mirror, says)
			run.Expect(filepath.Glob(cache + "/rdmacheck/*/*")).To(HaveEach(HaveSuffix(".lock")))
		}
	}
}
