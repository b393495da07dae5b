// Package api checks the exported Go API against its record.
package api

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/internal/testkit/record"
)

const module = "github.com/tickrelay/tickrelay"

func TestExportedAPIOnlyGrows(t *testing.T) {
	record.Check(t, "../../testdata/api.txt", exportedAPI(t))
}

func exportedAPI(t *testing.T) (lines []string) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Name}}\t{{.Export}}", module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	exports, public := map[string]string{}, []string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		path, name := fields[0], fields[1]
		if exports[path] = fields[2]; strings.HasPrefix(path, module) && name != "main" && !strings.Contains(path, "/internal") && fields[2] != "" {
			public = append(public, path)
		}
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range public {
		pkg, err := load.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			for _, line := range describe(pkg.Scope().Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(path, module+"/")+": "+line)
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, which may change.
func spell(typ types.Type) string {
	signature, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) string {
		var parts []string
		for v := range tuple.Variables() {
			parts = append(parts, spell(v.Type()))
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	return fmt.Sprint("func", typeParameters(signature.TypeParams()), list(signature.Params()), map[bool]string{true: "..."}[signature.Variadic()], " ", list(signature.Results()))
}

func typeParameters(list *types.TypeParamList) (text string) {
	for parameter := range list.TypeParams() {
		text += "[" + spell(parameter.Constraint()) + "]"
	}
	return text
}

func describe(object types.Object) []string {
	if !object.Exported() {
		return nil
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return describeType(object)
	}
	return []string{object.Name() + " " + spell(object.Type())}
}

func describeType(object *types.TypeName) (lines []string) {
	name, kind := object.Name(), spell(object.Type().Underlying()) // an interface may not grow, so it is one line
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		kind = "struct"
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" "+spell(field.Type()))
			}
		}
	}
	if named, ok := object.Type().(*types.Named); ok {
		kind = typeParameters(named.TypeParams()) + kind
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return append(lines, "type "+name+" "+kind)
}
