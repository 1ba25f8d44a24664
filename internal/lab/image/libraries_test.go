package image

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRDMACoresVersionIsReadOffItsLibraryOrElseUnknown(t *testing.T) {
	g := NewWithT(t)
	built := tree(t, map[string]string{"lib/libibverbs.so.1.14.44.0": "", "lib/libacme-rdmav34.so": ""})
	g.Expect(os.Symlink("libibverbs.so.1.14.44.0", built+"/lib/"+libibverbs)).To(Succeed())
	g.Expect(FindRDMACore(t.Context(), built, "acme")).To(HaveField("Version", "44.0"))

	// A copy that has followed the link has lost the version.
	copied := tree(t, map[string]string{"lib/" + libibverbs: "", "lib/libacme-rdmav34.so": ""})
	g.Expect(FindRDMACore(t.Context(), copied, "acme")).To(HaveField("Version", ""))
}
