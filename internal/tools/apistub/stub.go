package main

import (
	"bytes"
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

type stub struct {
	pkg     *types.Package
	imports map[string]bool
	// sealing has the unexported methods of the package's interfaces, which decide what implements those.
	sealing map[string]bool
}

// stubOf refuses a package whose API names an internal type, which would then be promised too.
func stubOf(pkg *types.Package) ([]byte, error) {
	s := &stub{pkg: pkg, imports: map[string]bool{}, sealing: map[string]bool{}}
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		// An exported field may have an unexported interface, as a protobuf oneof does.
		contract, isInterface := object.Type().Underlying().(*types.Interface)
		if _, isType := object.(*types.TypeName); isType && isInterface && (object.Exported() || isSealed(contract)) {
			for method := range contract.Methods() {
				s.sealing[method.Name()] = true
			}
		} else if !object.Exported() {
			continue
		}
		objects = append(objects, object)
	}
	var body strings.Builder
	for _, object := range objects {
		body.WriteString(s.declare(object) + "\n")
	}
	text := fmt.Appendf(nil, "package %s\n\n", pkg.Name())
	for _, path := range slices.Sorted(maps.Keys(s.imports)) {
		if slices.Contains(strings.Split(path, "/"), "internal") {
			return nil, fmt.Errorf("the API of %s names a type of %s", pkg.Path(), path)
		}
		text = fmt.Appendf(text, "import %q\n", path)
	}
	return format.Source(append(text, body.String()...))
}

func isSealed(contract *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(contract.Methods()), func(method *types.Func) bool {
		return !method.Exported()
	})
}

func (s *stub) qualify(pkg *types.Package) string {
	if pkg == s.pkg {
		return ""
	}
	s.imports[pkg.Path()] = true
	return pkg.Name()
}

func (s *stub) spell(t types.Type) string { return types.TypeString(t, s.qualify) }

func (s *stub) signature(function *types.Func) string {
	text := bytes.NewBufferString(function.Name())
	types.WriteSignature(text, function.Signature(), s.qualify)
	return text.String()
}

func (s *stub) declare(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		typed := s.spell(object.Type())
		if strings.HasPrefix(typed, "untyped ") {
			typed = ""
		}
		return fmt.Sprintf("const %s %s = %s", object.Name(), typed, object.Val().ExactString())
	case *types.Func:
		return "func " + s.signature(object)
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok {
			return s.declareType(named)
		}
	}
	return types.ObjectString(object, s.qualify)
}

func (s *stub) declareType(named *types.Named) string {
	lines := []string{"", "type " + s.spell(named) + " " + s.underlying(named)}
	for _, method := range slices.SortedFunc(named.Methods(), func(a, b *types.Func) int {
		return strings.Compare(a.Name(), b.Name())
	}) {
		if method.Exported() || s.sealing[method.Name()] {
			lines = append(lines,
				fmt.Sprintf("func (%s) %s", s.spell(method.Signature().Recv().Type()), s.signature(method)))
		}
	}
	return strings.Join(lines, "\n")
}

// underlying keeps of what is hidden only its effects: that a struct cannot be compared, or an interface implemented.
func (s *stub) underlying(named *types.Named) string {
	var lines []string
	switch t := named.Underlying().(type) {
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() && field.Embedded() {
				lines = append(lines, s.spell(field.Type()))
			} else if field.Exported() {
				lines = append(lines, field.Name()+" "+s.spell(field.Type()))
			}
		}
		if !types.Comparable(t) {
			lines = append(lines, "_ func()")
		}
		return "struct {\n" + strings.Join(lines, "\n") + "\n}"
	case *types.Interface:
		for method := range t.Methods() {
			if method.Exported() || method.Pkg() == s.pkg {
				lines = append(lines, s.signature(method))
			} else {
				lines = append(lines, method.Name()+"()")
			}
		}
		return "interface {\n" + strings.Join(lines, "\n") + "\n}"
	}
	return s.spell(named.Underlying())
}
