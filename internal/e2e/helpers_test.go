package e2e_test

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/kballard/go-shellquote"
	. "github.com/onsi/gomega"
)

// rerunOf is the command that a failure gives for running it alone.
func rerunOf(t *testing.T, failed result) *invocation {
	t.Helper()
	words, err := shellquote.Split(failed.Failure.Rerun)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return command(t, words[0], words[1:]...)
}

// signalChild takes one of [invocation.children].
func (i *invocation) signalChild(child string, signal syscall.Signal) {
	i.THelper()
	pid, err := strconv.Atoi(child)
	i.Expect(err).NotTo(HaveOccurred())
	i.Expect(syscall.Kill(pid, signal)).To(Succeed())
}
