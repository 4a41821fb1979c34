package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/reports"
)

// ginkgo is the arguments with which the go command runs Ginkgo in a module.
func ginkgo(module string, args ...string) []string {
	return append([]string{"-C", module, "tool", "ginkgo", "run", "--no-color", "--vet=off"}, args...)
}

// suite is built once, since two ginkgo commands in one folder would remove each other's program.
var suite = sync.OnceValue(func() string {
	path := filepath.Join(filepath.Dir(binary), "suites.test")
	build := exec.Command("go", "test", "-vet=off", "-c", "-o", path, "../../suites")
	if output, err := build.CombinedOutput(); err != nil {
		panic(string(output))
	}
	return path
})

func TestAnotherModuleAddsSpecsOfItsOwn(t *testing.T) {
	t.Parallel()
	g, u := NewWithT(t), newUser(t)
	const own = "github.com/shakedown/shakedown"
	root, module := absolute("../.."), filepath.Join(u.dir, "lab")
	mod, modErr := os.ReadFile(filepath.Join(root, "go.mod"))
	sum, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	mod = bytes.Replace(mod, []byte(own), []byte("example.com/lab\nrequire "+own+" v0.0.0\nreplace "+own+" => "+root), 1)
	g.Expect(errors.Join(modErr, sumErr, os.CopyFS(module, os.DirFS("testdata/othermodule")),
		os.WriteFile(filepath.Join(module, "go.mod"), mod, 0o600),
		os.WriteFile(filepath.Join(module, "go.sum"), sum, 0o600))).To(Succeed())

	done := u.expect(1, "go", ginkgo(module, "--label-filter=lab", "--junit-report=ginkgo.xml", ".", "--",
		"--report-dir", filepath.Join(u.dir, "out"))...)
	verdicts, specs := map[string]reports.Verdict{}, map[string]reports.Spec{}
	for _, spec := range u.record().Specs {
		verdicts[spec.ID], specs[spec.ID] = spec.Verdict, spec
	}
	g.Expect(verdicts).To(Equal(map[string]reports.Verdict{
		"lab-limit": reports.Passed, "lab-fails": reports.Failed, "lab-premise": reports.Inconclusive,
		"lab-inapplicable": reports.Inapplicable, "lab-panics": reports.Failed, "lab-cleanup": reports.Inconclusive,
		"lab-no-remedy": reports.Failed, "lab-needs": reports.Skipped,
	}), done.stdout)
	g.Expect(u.record().Partial).To(BeFalse())
	g.Expect(specs["lab-limit"].Timeline).To(ContainElement(HaveField("What", "starting a desktop")))
	g.Expect(specs["lab-premise"].Location).To(HaveSuffix("lab/suite_test.go:37"))
	g.Expect(done.stdout).To(And(
		MatchRegexp(`In \[It\] at: \S+/lab/suite_test.go:37`), ContainSubstring("1 Passed | 6 Failed")))
	g.Expect(os.ReadFile(filepath.Join(module, "ginkgo.xml"))).To(ContainSubstring("The premise did not hold: it rains."))
}

func TestGinkgosFlagsSelectAndRefuseWithoutASandbox(t *testing.T) {
	t.Parallel()
	g, u, root := NewWithT(t), newUser(t), absolute("../..")
	g.Expect(u.expect(0, "go", ginkgo(root, "--dry-run", "-v", "--focus-file=suites/controller/", suite())...).stdout).
		To(And(ContainSubstring("[leader-lost]"), ContainSubstring("Ran 6 of")))
	g.Expect(u.expect(0, "go", ginkgo(root, "--dry-run", "--label-filter=smoke", suite(), "--", "--shard=2/8")...).stdout).
		To(ContainSubstring("Ran 1 of"))
	g.Expect(u.expect(1, "go", ginkgo(root, "--timeout=10m", suite())...).stdout).To(ContainSubstring("add --timeout"))
	g.Expect(u.expect(0, "go", "-C", root, "test", "-vet=off", "-v", "./suites").stdout).To(ContainSubstring("--- SKIP"))
}

func TestARunCleansUpWhenItsParentIsKilled(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	before, selection := p.state(), []string{"--label-filter=interruption", "--focus=silent-kubelet"}
	run, rest := p.startUntil("injecting ", p.run(selection...)...)
	g.Expect(run.Process.Kill()).To(Succeed())
	rest() // The worker holds standard error open until it has ended.
	g.Expect(withoutOrphans(p.state())).To(ConsistOf(before))

	tool := string(bytes.TrimSpace([]byte(p.expect(0, "go", "-C", absolute("../.."), "tool", "-n", "ginkgo").stdout)))
	args := append(append([]string{"run"}, selection...), "--timeout=4h", suite(), "--")
	run = p.command(tool, append(args, p.run("--report-dir=" + filepath.Join(p.dir, "out"))[1:]...)...)
	run.Dir = absolute("../..")
	g.Expect(run.Start()).To(Succeed())
	claims := func() string { return p.kube("get", "nodeclaims", "-l", "shakedown.test/run", "-o", "name") }
	g.Eventually(claims, 10*time.Minute, time.Second).ShouldNot(BeEmpty())
	g.Expect(run.Process.Kill()).To(Succeed())
	g.Expect(run.Wait()).NotTo(Succeed())
	g.Eventually(func() string { return p.record().Error }, 5*time.Minute, time.Second).
		Should(ContainSubstring("has gone"))
	g.Expect(withoutOrphans(p.state())).To(ConsistOf(before))
}
