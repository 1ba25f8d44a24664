package settings

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheChoiceOfCPUsIsInARerunAndNeedsAGuest(t *testing.T) {
	g := NewWithT(t)
	for _, flags := range []string{"--accel kvm", "--accel tcg,thread=single", "--cpus 1", "--transport proxy"} {
		words := strings.Fields(flags)
		g.Expect(whereOf(t, "", append(words, "--target", VM)...)).
			To(HaveField("GuestWords()", append([]string{"--kernel", "stock"}, words...)))
		_, err := whereOf(t, "", words...)
		g.Expect(err).To(MatchError(HavePrefix(words[0] + " goes with --target vm")))
	}
	g.Expect(whereOf(t, "", "--target", VM, "--accel", "tcg,thread=single", "--accel", "auto", "--transport", "auto")).
		To(HaveField("CPUs", BeZero()))
}

func TestABadChoiceOfCPUsNamesTheGoodOnes(t *testing.T) {
	for flags, says := range map[string]string{
		"--accel kvm,thread=single": "auto | kvm | tcg", "--accel=": "auto | kvm | tcg",
		"--transport vfio": "auto | vfio-user | proxy",
		"--cpus 0":         "from 1 to 8", "--cpus 9": "from 1 to 8", "--cpus two": "from 1 to 8",
	} {
		NewWithT(t).Expect(whereOf(t, "", strings.Fields("--target vm "+flags)...)).Error().
			To(MatchError(ContainSubstring(says)))
	}
}
