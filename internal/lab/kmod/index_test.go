package kmod

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestModprobeReadsTheIndex(t *testing.T) {
	const modprobe = "/sbin/modprobe"
	if _, err := os.Stat(modprobe); err != nil && testing.Short() {
		t.Skip("it needs kmod")
	}
	g, root := NewWithT(t), t.TempDir()
	dir := filepath.Join(root, "lib/modules/1")
	g.Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	g.Expect(os.Symlink(".", root+"/usr")).To(Succeed()) // Some builds look there.
	index := Index(map[string]string{"ib": "ib.ko:", "ib_z": "ib_z.ko: ib.ko", "ib_a": "x/ib-a.ko: ib_z.ko ib.ko"})
	g.Expect(os.WriteFile(dir+"/modules.dep.bin", index, 0o644)).To(Succeed())
	for _, needed := range []string{"ib.ko", "ib_z.ko"} {
		g.Expect(os.WriteFile(filepath.Join(dir, needed), nil, 0o644)).To(Succeed())
	}
	plan := func(name string) ([]byte, error) {
		return exec.CommandContext(t.Context(), modprobe, "--dirname", root, "--set-version", "1", "--config",
			os.DevNull, "--show-depends", name).Output()
	}

	g.Expect(plan("ib-a")).To(MatchRegexp(`^insmod .*/ib.ko \ninsmod .*/ib_z.ko \ninsmod .*/x/ib-a.ko \n$`))
	g.Expect(plan("ib")).To(MatchRegexp(`^insmod .*/ib.ko \n$`))
	_, err := plan("ib_m")
	g.Expect(err).To(HaveOccurred())
}
