package upstream

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/process"
)

func TestAReleasePassesOnTheTermsOfWhatItsProgramsLink(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	const goMod = "module program\ngo 1.24\nrequire (\nused v0.0.0\nunused v0.0.0\n)\n" +
		"replace used => ./used\nreplace unused => ./unused"
	g.Expect(os.CopyFS(dir, fstest.MapFS(lo.MapValues(map[string]string{
		"go.mod": goMod, "LICENSE.md": "the program's terms", "main.go": "package main\nimport (_ `used`; _ `os`)",
		"used/go.mod": "module used", "used/used.go": "package used", "used/NOTICE": "a notice",
		"unused/go.mod": "module unused", "unused/LICENSE": "other terms",
	}, func(content, _ string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(content)} })))).To(Succeed())
	group := lo.Must(process.NewGroup(""))
	defer group.Close()
	output, linked := filepath.Join(dir, "out"), pin{packages: map[Program]string{Etcd: "program"}}
	g.Expect(linked.licensesProduct().make(&job{ctx: t.Context(), group: group, dir: dir}, output)).To(Succeed())
	g.Expect(string(lo.Must(os.ReadFile(output)))).To(And(
		ContainSubstring("==> program: LICENSE.md <==\n\nthe program's terms"),
		ContainSubstring("used: NOTICE <==\n\na notice"), Not(ContainSubstring("other terms")),
	))
}
