package image

import (
	"io"
	"os"
	"testing"
	"testing/fstest"

	"github.com/cavaliergopher/cpio"
	. "github.com/onsi/gomega"
)

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	contents := fstest.MapFS{}
	for name, text := range files {
		contents[name] = &fstest.MapFile{Data: []byte(text)}
	}
	// Brackets, which a path must not be matched by.
	root := t.TempDir() + "/[root]"
	NewWithT(t).Expect(os.CopyFS(root, contents)).To(Succeed())
	return root
}

func TestAKernelIsFoundWhereDistributionsPutIt(t *testing.T) {
	g := NewWithT(t)
	for _, layout := range [][2]string{
		{"boot/vmlinuz-6.9+", "lib/modules/6.9+/modules.dep"},
		{"boot/vmlinuz-6.9+", "usr/lib/modules/6.9+/modules.dep"},
		{"usr/lib/modules/6.9+/vmlinuz", "usr/lib/modules/6.9+/modules.dep"},
	} {
		root := tree(t,
			map[string]string{layout[0]: "", layout[1]: "", "boot/vmlinuz-5.0": "", "lib/modules/5.0/modules.dep": ""})
		g.Expect(findKernel(root, "6.9+")).To(And(HaveField("Release", "6.9+"), HaveField("Image", root+"/"+layout[0])))
		g.Expect(findKernel(root, "7.0")).Error().To(MatchError(HaveSuffix("lib/modules/7.0")))
	}
}

func TestModulesGoInAfterWhatTheyNeed(t *testing.T) {
	g := NewWithT(t)
	kernel, err := locate(tree(t, map[string]string{
		"boot/vmlinuz-1":                "",
		"lib/modules/1/modules.builtin": "kernel/inside.ko\n",
		"lib/modules/1/modules.dep":     "k/top-one.ko: k/middle.ko k/base.ko\nk/middle.ko: k/base.ko\nk/base.ko:\n",
		"lib/modules/1/k/top-one.ko":    "T", "lib/modules/1/k/middle.ko": "M", "lib/modules/1/k/base.ko": "B",
	}))
	g.Expect(err).NotTo(HaveOccurred())
	files, err := NewInitramfs()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files.AddModules(t.Context(), kernel, []string{"top_one"}, []string{"absent", "inside"})).
		To(ConsistOf("inside"))
	file, err := files.Finish()
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Close()

	contents := map[string]string{}
	archive := cpio.NewReader(io.NewSectionReader(file, 0, 1<<20))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		data, _ := io.ReadAll(archive)
		contents[header.Name] = string(data)
	}
	g.Expect(contents).To(Equal(map[string]string{
		"modules": "", "modules/base.ko": "B", "modules/middle.ko": "M", "modules/top_one.ko": "T",
		"modules/top_one.needs": "base\nmiddle\ntop_one", "modules/inside.needs": "",
	}))
}

func locate(root string) (*Kernel, error) { return LocateKernel(Want{Name: root}) }
