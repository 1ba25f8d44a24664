package stress

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A way round a rule that the list lacks is never taken, and stress then reports a known fault as new.
func TestEachWayRoundARuleIsListed(t *testing.T) {
	g := NewWithT(t)
	paths, err := filepath.Glob("*/*.go")
	g.Expect(err).NotTo(HaveOccurred())
	var asked []string
	for _, path := range paths {
		source, err := os.ReadFile(path)
		g.Expect(err).NotTo(HaveOccurred())
		for _, match := range regexp.MustCompile(`\.Spares\("([^"]*)"\)`).FindAllSubmatch(source, -1) {
			asked = lists.Union(asked, string(match[1]))
		}
	}
	g.Expect(sparable).To(ConsistOf(asked))
}
