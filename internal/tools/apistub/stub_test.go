package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"testing"

	. "github.com/onsi/gomega"
)

// secrets imports any path as a package that has the type Secret.
type secrets struct{}

func (secrets) Import(path string) (*types.Package, error) {
	return check(path, "package hidden; type Secret struct{ parts []int }")
}

func check(path, source string) (*types.Package, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	if err != nil {
		return nil, err
	}
	return (&types.Config{Importer: secrets{}}).Check(path, files, []*ast.File{file}, nil)
}

func stubOfSource(t *testing.T, declarations string) (string, error) {
	t.Helper()
	pkg, err := check("acme/p", `package p; import "acme/internal/hidden"; `+declarations)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	text, err := stubOf(pkg)
	return string(text), err
}

func TestAStubKeepsWhatUsersCanRelyOn(t *testing.T) {
	NewWithT(t).Expect(stubOfSource(t, `
const Limit, private = 1 << 4, 1
type Opaque hidden.Secret
func (*Opaque) Size() int { return private }
func (*Opaque) helper() {}
func (*Opaque) carried() {}
type Verb interface{ carried() }`)).To(Equal(`package p

const Limit = 16

type Opaque struct {
	_ func()
}

func (*Opaque) Size() int
func (*Opaque) carried()

type Verb interface {
	carried()
}
`))
}

func TestAnInternalTypeInTheAPIIsRefused(t *testing.T) {
	for _, leak := range []string{"type T = hidden.Secret", "type T struct{ S []*hidden.Secret }",
		"func F(hidden.Secret) {}", "var V hidden.Secret"} {
		NewWithT(t).Expect(stubOfSource(t, leak)).Error().
			To(MatchError("the API of acme/p names a type of acme/internal/hidden"), leak)
	}
}
