package image

import (
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func TestOnlyADebianKernelThatLacksAModuleGetsItCompiled(t *testing.T) {
	g := NewWithT(t)
	kernel := &Kernel{moduleDir: tree(t,
		map[string]string{"modules.builtin": "inside.ko", "modules.dep": "beside.ko:\n"}), debianDir: t.TempDir()}
	supplement := func(source *wire.ModuleSource, wanted ...*wire.Module) ([]*Module, error) {
		return kernel.Supplement(t.Context(), &wire.Manifest{Name: "acme", Modules: wanted, Source: source},
			[]*Module{{Name: "own"}}, io.Discard)
	}
	sound, absent := &wire.ModuleSource{Folders: []string{"drivers/acme"}}, &wire.Module{Name: "absent"}
	g.Expect(supplement(sound, &wire.Module{Name: "inside"}, &wire.Module{Name: "beside"}, &wire.Module{Name: "own"},
		&wire.Module{Name: "absent", Optional: true})).To(BeEmpty())

	for says, source := range map[string]*wire.ModuleSource{
		"names no folder":   {},
		"../../etc":         {Folders: []string{"drivers/../../etc"}},
		"$(shell true)":     {Folders: []string{"drivers/$(shell true)"}},
		"no name of an opt": {Folders: sound.GetFolders(), Options: []string{"--eval=x"}},
	} {
		g.Expect(supplement(source, absent)).Error().
			To(MatchError(And(ContainSubstring("the manifest of acme"), ContainSubstring(says))))
	}

	kernel.debianDir = ""
	g.Expect(supplement(sound, absent)).To(BeEmpty())
}
