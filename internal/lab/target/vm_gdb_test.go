package target

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestNoDeadlineEndsAGuestThatADebuggerMayHold(t *testing.T) {
	g := NewWithT(t)
	n := newNode(t.Context(), "", "", 5)
	n.debugger = &debugger{}
	g.Expect(n.scale(time.Second)).To(Equal(5*time.Second), "a guest that does not boot is still given up")
	n.debugger.invited = true
	ctx, cancel := n.deadline(0)
	defer cancel()
	deadline, _ := ctx.Deadline()
	g.Expect(deadline).To(BeTemporally(">", time.Now().AddDate(0, 6, 0)))
}

func TestATemporaryFolderThatIsTooDeepForASocketIsNamed(t *testing.T) {
	g := NewWithT(t)
	deep := filepath.Join(t.TempDir(), strings.Repeat("a", 100))
	g.Expect(os.Mkdir(deep, 0o700)).To(Succeed())
	t.Setenv("TMPDIR", deep)
	g.Expect(newDebugger()).Error().To(MatchError(ContainSubstring("set TMPDIR to a shorter path")))
	g.Expect(os.ReadDir(deep)).To(BeEmpty())
}
