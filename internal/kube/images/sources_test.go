package images_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/kube/images"
)

// parse returns the files of a package, without its tests.
func parse(t *testing.T, positions *token.FileSet, dir string) (files []*ast.File) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			files = append(files, file)
		}
	}
	return files
}

// texts has the constants and variables that are declared with a string.
func texts(files []*ast.File) map[string]string {
	all := map[string]string{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			declared, _ := node.(*ast.ValueSpec)
			for i := 0; declared != nil && i < len(declared.Values); i++ {
				if literal, _ := declared.Values[i].(*ast.BasicLit); literal != nil && literal.Kind == token.STRING {
					all[declared.Names[i].Name], _ = strconv.Unquote(literal.Value)
				}
			}
		}
	}
	return all
}

func lastName(expression ast.Expr) string {
	if selector, ok := expression.(*ast.SelectorExpr); ok {
		expression = selector.Sel
	}
	if name, ok := expression.(*ast.Ident); ok {
		return name.Name
	}
	return ""
}

// imagesIn finds what a node gives to a field named Image, or to FromImage.
func imagesIn(node ast.Node) (values []ast.Expr) {
	switch node := node.(type) {
	case *ast.KeyValueExpr:
		if lastName(node.Key) == "Image" {
			values = append(values, node.Value)
		}
	case *ast.AssignStmt:
		for i, to := range node.Lhs {
			if lastName(to) == "Image" && i < len(node.Rhs) {
				values = append(values, node.Rhs[i])
			}
		}
	case *ast.CallExpr:
		if lastName(node.Fun) == "FromImage" {
			values = node.Args
		}
	}
	return values
}

func TestNoFixtureFaultOrSpecHasAnImageOfItsOwn(t *testing.T) {
	g, positions, uses := NewWithT(t), token.NewFileSet(), 0
	check := func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		files := parse(t, positions, dir)
		own := texts(files)
		for _, file := range files {
			for node := range ast.Preorder(file) {
				for _, value := range imagesIn(node) {
					uses++
					ast.Inspect(value, func(part ast.Node) bool {
						written := ""
						switch part := part.(type) {
						case *ast.BasicLit:
							written, _ = strconv.Unquote(part.Value)
						case *ast.Ident:
							written = own[part.Name]
						}
						g.Expect(written).To(BeEmpty(), "%s has an image that no configuration can replace. "+
							"Take one of the package images, or add it there.", positions.Position(value.Pos()))
						return true
					})
				}
			}
		}
		return nil
	}
	for _, root := range []string{
		"fixtures", "framework", "suites", "internal/harness", "internal/lab", "internal/scenario", "internal/session",
	} {
		g.Expect(filepath.WalkDir(filepath.Join("../../..", root), check)).To(Succeed())
	}
	g.Expect(uses).To(BeNumerically(">", 5))
}

func TestEveryDefaultHasAKeyAndIsListed(t *testing.T) {
	g, defaults := NewWithT(t), 0
	for name, reference := range texts(parse(t, token.NewFileSet(), ".")) {
		if token.IsExported(name) {
			defaults++
			g.Expect(private.For(reference)).NotTo(Equal(reference), name)
			g.Expect(images.Set{}.List()).To(ContainElement(HaveField("Reference", reference)))
		}
	}
	g.Expect(defaults).NotTo(BeZero())
}
