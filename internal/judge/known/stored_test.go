package known

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAStoredListOpensWhole(t *testing.T) {
	const path = "testdata/known-1.yaml"
	NewWithT(t).Expect(load(t, path)).To(Equal(List{
		Deviations: []Deviation{{Rule: "SRQ-19", Check: "bad_wr", Observed: "not set", Intermittent: true, Cause: Cause{
			Kernel: ">= 6.1, < 6.5", RDMACore: "44", Function: "acme_post_recv",
			Reason: "It returns before it sets bad_wr.", Origin: path + ":4",
		}}},
		Findings: []Finding{{Title: Choice{"WARNING in acme_put"}, Failure: Choice{"cmd_exec"},
			Verb: Choice{"destroy-qp"}, Cause: Cause{
				Kernel: "6.12", RDMACore: ">= 50", Function: "acme_put", Reason: "It drops a reference twice.",
				Origin: path + ":13",
			}}},
	}))
}

func TestAStoredListOfVersion2OpensWhole(t *testing.T) {
	const path = "testdata/known-2.yaml"
	NewWithT(t).Expect(load(t, path)).To(Equal(List{Findings: []Finding{{
		Title: Choice{"WARNING in acme_put", "leak: pd"}, Caller: Choice{"acme_close"}, Rule: Choice{"SWEEP"},
		Verb:    Choice{"destroy-qp/rc"},
		Failure: Choice{"cmd_exec", "malloc"}, Intermittent: true,
		Cause: Cause{Function: "acme_put", Reason: "It drops a reference twice.", Origin: path + ":4"},
	}}}))
}

func TestANewerListIsRefusedForItsVersion(t *testing.T) {
	NewWithT(t).Expect(Parse("mine.yaml", []byte("version: 3\nflakes: []\n"))).Error().
		To(MatchError(
			"known list mine.yaml has version 3, and this rdmacheck reads versions 1 to 2; it takes a newer rdmacheck"))
}

func load(t *testing.T, path string) (List, error) {
	data, err := Format.Read(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return Parse(path, data)
}
