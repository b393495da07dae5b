// Package api checks the exported Go API against its record.
package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/internal/testkit/gotool"
	"github.com/tickrelay/tickrelay/internal/testkit/record"
)

const module = "github.com/tickrelay/tickrelay"

func TestExportedAPIOnlyGrows(t *testing.T) {
	record.Check(t, "../../testdata/api.txt", exportedAPI(t))
}

func TestOnlyWhatOthersCanImportIsPublic(t *testing.T) {
	for path, want := range map[string]bool{
		"/relay": true, "/relay/admin": true, "/loadtest": true, "/internals": true, "/testing": true,
		"/internal/session": false, "/relay/internal": false, "/relay/internal/engine": false,
		"/test": false, "/test/crosstest": false, "-other/relay": false,
	} {
		if got := isPublic(module + path); got != want {
			t.Errorf("%s: public is %v, want %v", path, got, want)
		}
	}
}

// isPublic reports whether the package at path is part of the product, and open to other modules.
func isPublic(path string) bool {
	inModule, ours := strings.CutPrefix(path+"/", module+"/")
	folders := strings.Split(inModule, "/")
	return ours && folders[0] != "test" && !slices.Contains(folders, "internal")
}

// compile returns the public packages, and the file of export data of each package that they need.
func compile(t *testing.T) (public []string, exports map[string]string) {
	list := gotool.Command(t, "list", "-export", "-deps", "-json=ImportPath,Name,Export", module+"/...")
	list.Stderr = t.Output()
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports = map[string]string{}
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var listed struct{ ImportPath, Name, Export string }
		if err := packages.Decode(&listed); err != nil {
			t.Fatal(err)
		}
		exports[listed.ImportPath] = listed.Export
		isLibrary := listed.Name != "main" && listed.Export != ""
		if isLibrary && isPublic(listed.ImportPath) {
			public = append(public, listed.ImportPath)
		}
	}
	return public, exports
}

func exportedAPI(t *testing.T) (lines []string) {
	public, exports := compile(t)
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
