package scripts_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new names to "+promisesFile)

const promisesFile = "testdata/exported.txt"

// An exported name is a promise, so none is made, changed or dropped by accident.
func TestExportedNamesAreThoseOnRecord(t *testing.T) {
	recorded, err := os.ReadFile(promisesFile)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(recorded), func(r rune) bool { return r == '\n' })
	exported := exportedNames(t)
	for _, name := range promised {
		if !slices.Contains(exported, name) {
			t.Errorf("a program may rely on this, which is gone or has changed: %s", name)
		}
	}
	if *update && !t.Failed() {
		promised, err = exported, os.WriteFile(promisesFile, []byte(strings.Join(exported, "\n")+"\n"), 0o600)
	}
	for _, name := range exported {
		if !slices.Contains(promised, name) || err != nil {
			t.Fatalf("this would be a new promise; if it is meant, run with -update (error %v): %s", err, name)
		}
	}
}

func exportedNames(t *testing.T) (names []string) {
	paths, _ := filepath.Glob("../*/*.go")
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.FileExports(file)
		for _, declaration := range file.Decls {
			for _, name := range describe(declaration) {
				names = append(names, file.Name.Name+"."+name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func describe(declaration ast.Decl) (names []string) {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		name := d.Name.Name
		if d.Recv != nil {
			name = strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*") + "." + name
		}
		if ast.IsExported(name) {
			return []string{name + " " + signature(d.Type)}
		}
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					names = append(names, name.Name+" "+d.Tok.String())
				}
			case *ast.TypeSpec:
				names = append(names, describeType(spec.Name.Name, spec.Type)...)
			}
		}
	}
	return names
}

func describeType(name string, definition ast.Expr) []string {
	structure, ok := definition.(*ast.StructType)
	if !ok {
		return []string{name + " " + signature(definition)} // an interface may not even gain a method
	}
	names := []string{name + " struct"}
	for _, field := range structure.Fields.List {
		if len(field.Names) == 0 {
			names = append(names, name+" embeds "+signature(field.Type))
		}
		for _, fieldName := range field.Names {
			names = append(names, name+"."+fieldName.Name+" "+signature(field.Type))
		}
	}
	return names
}

// signature writes a type without the names of parameters, which are no promise.
func signature(expr ast.Expr) string {
	ast.Inspect(expr, func(node ast.Node) bool {
		if function, ok := node.(*ast.FuncType); ok {
			dropNames(function.Params)
			dropNames(function.Results)
		}
		return true
	})
	return types.ExprString(expr)
}

func dropNames(fields *ast.FieldList) {
	if fields == nil {
		return
	}
	var bare []*ast.Field
	for _, field := range fields.List {
		bare = append(bare, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
	}
	fields.List = bare
}
