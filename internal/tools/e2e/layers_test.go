package e2e_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestHarnessSpecsAndFaultsKnowNoVendor(t *testing.T) {
	g := NewWithT(t)
	// A string that is an import of a plugin, or a name to compare with. Prose may name vendors.
	vendor := MatchRegexp(`/plugins/|^.(rdma_)?(rxe|mlx5|hns|siw)\w*.$`)
	files := 0
	for _, dir := range []string{"harness", "specs", "faults"} {
		g.Expect(filepath.WalkDir(filepath.Join(root, dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok {
					g.Expect(literal.Value).NotTo(vendor, path)
				}
			}
			files++
			return err
		})).To(Succeed())
	}
	g.Expect(files).To(BeNumerically(">", 0))
}
