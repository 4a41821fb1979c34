package e2e

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/reports"
)

var kills = flag.Int("kills", 1, "how many runs are killed and swept")

func TestARunOnSomebodysClusterTouchesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	before := p.state()

	g.Expect(p.expect(0, binary, p.run("--dry-run")...).stdout).To(And(
		ContainSubstring("The copy of NodePool vms"), ContainSubstring("CriticalAddonsOnly"), ContainSubstring("injects: "),
		ContainSubstring("At most: 12 nodes")))
	inCluster, inCloud := p.writes()
	g.Expect(inCluster).To(BeEmpty())
	g.Expect(inCloud).To(BeEmpty())

	p.expect(0, binary,
		p.run("--label-filter=conformance", "--focus=^(linux-first-start|linux-restart|pod-spot-only-node)$")...)
	g.Expect(p.record().Target.StandIns).To(ContainElement("EC2"))
	g.Expect(p.record().Specs).To(And(HaveLen(3), HaveEach(HaveField("Verdict", reports.Passed))))
	p.expectUntouched(before)
	g.Expect(p.exec(p.kubectl, "--kubeconfig", p.login, "delete", "nodepool", "vms").stderr).
		To(ContainSubstring("only what its runs have made"))
	const other = "deployment/kube-ovn-controller"
	g.Expect(p.exec(p.kubectl, "--kubeconfig", p.login, "-n", "kube-system", "port-forward", other, ":80").stderr).
		To(ContainSubstring("only what its runs have made"))
}

func TestLabsAndScenariosOnSomebodysClusterTouchOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	before := p.state()
	own := []string{
		"--workload", absolute("testdata/ledger.yaml"), "--workload", absolute("../../examples/classroom"),
		"--scenario", absolute("testdata/mix.yaml"), "--label-filter=scenario || storage",
	}
	g.Expect(p.expect(0, binary, p.run(append(own, "--dry-run")...)...).stdout).
		To(And(ContainSubstring("a copy of lab ledger"), ContainSubstring("injects: drain")))
	p.expect(0, binary, p.run(own...)...)
	g.Expect(p.record().Specs).
		To(HaveExactElements(HaveField("ID", "workload-keeps-disks"), HaveField("ID", "scenario-mix")))
	run, rest := p.startUntil("injecting ", p.run(own...)...)
	g.Expect(syscall.Kill(-run.Process.Pid, syscall.SIGKILL)).To(Succeed())
	rest()
	p.expect(0, binary, p.sweep()...)
	p.expectUntouched(before)
}

func TestSweepRestoresTheClusterAfterAKill(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	before, seeded := p.state(), rand.New(rand.NewPCG(1, 0))
	points := []string{"injecting ", "starting ", "running 1 spec"}
	for i := range *kills {
		run, rest := p.startUntil(points[i%len(points)],
			p.run("--label-filter=interruption", "--focus=^linux-migrates-on-spot$")...)
		if i == 0 {
			g.Expect(p.expect(2, binary, p.sweep()...).stderr).To(ContainSubstring("in use by run"))
		}
		// The pause is the test's input: it places the kill.
		<-time.After(time.Duration(seeded.Int64N(int64(4 * time.Second))))
		g.Expect(syscall.Kill(-run.Process.Pid, syscall.SIGKILL)).To(Succeed())
		rest()
		t.Log(p.expect(0, binary, p.sweep()...).stdout)
		g.Expect(withoutOrphans(p.state())).To(ConsistOf(before), "after kill %d", i)
	}
	g.Expect(p.expect(0, binary, p.sweep()...).stdout).To(ContainSubstring("no run has left anything"))
	p.expectUntouched(before)
}

func TestARunThatLosesItsClusterSaysSoAndKeepsItsReport(t *testing.T) {
	t.Parallel()
	for complaint, cutOff := range map[string]func(*production){
		"expired or were revoked": func(p *production) { p.kube("-n", "shakedown", "delete", "serviceaccount", "run") },
		"lost the API server":     func(p *production) { p.expect(0, binary, "sandbox", "down") },
	} {
		t.Run(complaint, func(t *testing.T) {
			t.Parallel()
			g, p := NewWithT(t), newProduction(t)
			_, rest := p.startUntil("injecting ", p.run("--label-filter=interruption", "--focus=^silent-kubelet$")...)
			cutOff(p)
			done := rest()
			g.Expect(done.stderr).To(And(ContainSubstring(complaint), ContainSubstring("shakedown sweep")))
			g.Expect(done.code).To(Equal(2))
			g.Expect(p.record().Partial).To(BeTrue())
			g.Expect(os.ReadFile(filepath.Join(p.dir, "out", "junit.xml"))).NotTo(BeEmpty())
		})
	}
}
