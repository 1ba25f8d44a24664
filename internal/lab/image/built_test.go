package image

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestATreesCommitSaysWhetherItHasChanges(t *testing.T) {
	g, tree := NewWithT(t), t.TempDir()
	commit := exec.Command("sh", "-c", `git init -q && mkdir inner && echo a >file && git add file &&
		git -c user.name=a -c user.email=a@example.invalid -c commit.gpgsign=false commit -qm a && git rev-parse HEAD`)
	commit.Dir = tree
	printed, err := commit.Output()
	g.Expect(err).NotTo(HaveOccurred())
	head := strings.TrimSpace(string(printed))

	g.Expect(os.WriteFile(tree+"/untracked", nil, 0o644)).To(Succeed())
	g.Expect(commitOf(t.Context(), tree)).To(Equal(head))
	g.Expect(commitOf(t.Context(), tree+"/inner")).To(BeEmpty(), "a tree inside another repository has no commit")
	g.Expect(os.WriteFile(tree+"/file", nil, 0o644)).To(Succeed())
	g.Expect(commitOf(t.Context(), tree)).To(Equal(head + "-dirty"))
}
