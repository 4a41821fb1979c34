package e2e

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/reports"
)

func TestAFaultSparesANodeWithAForeignPod(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	p.kube("apply", "-f", absolute("testdata/stowaway.yaml"))
	p.expect(1, binary, p.run("--label-filter=interruption", "--focus=^pod-spot-only-node$")...)
	g.Expect(p.record().Specs).To(HaveExactElements(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("holds the foreign pod accounts/stowaway")))))
	_, inCloud := p.writes()
	g.Expect(inCloud).NotTo(ContainElement(ContainSubstring("/experiments")))
}

func TestARunNeverGivesItsFrequencyToOthers(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t, "--setup=overlay-only")
	long := p.run("--label-filter=interruption", "--focus=^silent-kubelet$")
	_, rest := p.startUntil("making room", long...)
	p.kube("-n", "accounts", "delete", "vm", "ledger")
	p.kube("delete", "nodeclaims", "--selector=karpenter.sh/nodepool=vms")
	done := rest()
	g.Expect(done.stderr).To(ContainSubstring("the TSC frequency for everyone's VMs now comes from the run's node"))
	g.Expect(done.code).To(Equal(2))
	g.Expect(p.kube("get", "nodeclaims", "-o", "name")).To(BeEmpty())

	g.Expect(p.expect(2, binary, long...).stderr).To(ContainSubstring("no other node runs VMs"))
}
