package fix

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestPackagesGoByTheNamesOfThisMachinesInstaller(t *testing.T) {
	g := NewWithT(t)
	for installer, command := range map[string]string{
		"apt-get": "sudo apt-get install qemu-system-x86 xz-utils ninja-build",
		"dnf":     "sudo dnf install qemu-system-x86-core xz ninja-build",
		"zypper":  "sudo zypper install qemu-x86 xz ninja",
		"pacman":  "sudo pacman -S qemu-system-x86 xz ninja",
	} {
		t.Setenv("PATH", t.TempDir())
		lack := func() error { return NeedPrograms("it", "qemu-system-x86_64", "xz", "/bin/sh", "ninja") }
		g.Expect(strings.Split(Command(lack()), "; or ")).To(And(HaveLen(4), ContainElement(command)))
		g.Expect(os.Symlink("/bin/sh", os.Getenv("PATH")+"/"+installer)).To(Succeed())
		g.Expect(lack()).To(MatchError("it takes qemu-system-x86_64, xz, ninja (" + command + ")"))
	}
	g.Expect(NeedPrograms("it", "/bin/sh")).To(Succeed())
}
