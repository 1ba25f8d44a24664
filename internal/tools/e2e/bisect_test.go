package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestATreeThatDoesNotCompileIsShownAndSkipped(t *testing.T) {
	parallel(t)
	tree := t.TempDir()
	for name, text := range map[string]string{
		"Makefile": "tinyconfig olddefconfig modules: ;\nbzImage: ; gcc -c broken.c\n",
		"broken.c": "int b = undeclared;\n",
		"Kconfig":  "", "arch/x86/Kconfig": "", "scripts/kconfig/merge_config.sh": "",
	} {
		writeFile(t, tree+"/"+name, text)
	}
	cache := "XDG_CACHE_HOME=" + t.TempDir()
	for flag, status := range map[string]int{"--bisect=false": 3, "--bisect": 125} {
		run := inGuest(t, "--kernel", tree, flag)
		run.Env = append(run.Env, cache)
		run.exits(status).says("the kernel does not compile", "broken.c:1:9: error")
		run.Expect(run.report().Errors).To(HaveExactElements(ContainSubstring("'undeclared'")))
	}
}
