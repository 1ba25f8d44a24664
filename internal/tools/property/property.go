// Package property runs property tests from a fixed seed, unless -rapid.seed gives another.
package property

import (
	"flag"
	"testing"

	"github.com/onsi/gomega"
	"pgregory.net/rapid"
)

// Check is [rapid.Check], with Gomega failing the case at hand.
func Check(t *testing.T, property func(*rapid.T, gomega.Gomega)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		gomega.NewWithT(t).Expect(seed.Set("1")).To(gomega.Succeed())
	}
	rapid.Check(t, func(t *rapid.T) {
		property(t, gomega.NewGomega(func(message string, _ ...int) { t.Fatal(message) }))
	})
}
