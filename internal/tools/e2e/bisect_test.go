package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestBisectGetsTheStatusesThatGitTakes(t *testing.T) {
	parallel(t)
	quick := []string{"run", "--bisect", "--plugin", "rxe", "--fault", "none", "--rule"}
	rdmacheck(t, append(quick, "SRQ-3")...).exits(0)
	rdmacheck(t, append(quick, "SRQ-3", "--defect", "srq-armed-at-create")...).exits(1)
	rdmacheck(t, append(quick, "DCA-7")...).exits(125).says("no spec ran to a verdict")
	rdmacheck(t, append(quick, "SRQ-99")...).exits(128)
	rdmacheck(t, "sweep", "--frob", "--bisect").exits(128).says("unknown flag")
}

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

func TestRepeatGivesTheHitRate(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, "run", "--defect", "srq-armed-at-create", "--rule", "SRQ-3,SRQ-4", "--fault", "none",
		"--repeat", "4").exits(1).says("failed 4 of 4 times (100%)")
	run.Expect(run.report().HitRates).
		To(HaveEach(And(HaveField("Rule", "SRQ-3"), HaveField("Failed", 4), HaveField("Runs", 4))))
	rdmacheck(t, "sweep", "--defect", "pool-unwind-skips-first", "--verb", "pool-init", "--repeat", "3").exits(1).
		says("failed 3 of 3 times")
}
