package agent

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAFunctionIsNotTakenForItsColdPart(t *testing.T) {
	const kallsyms = "10 t allocate_slab.cold\n20 t other\n30 t new_slab\n40 t allocate_slab.isra.0\n50 t last\n"
	name, start, end, err := findFunction(strings.NewReader(kallsyms), []string{"allocate_slab", "new_slab"})
	NewWithT(t).Expect([]string{name, start, end}, err).To(HaveExactElements("allocate_slab", "40", "50"))
}
