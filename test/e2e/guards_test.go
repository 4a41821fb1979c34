package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/reports"
)

func TestNeitherAFaultNorTheCleanUpHitsAForeignPod(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t)
	before := p.state()
	p.kube("apply", "-f", absolute("testdata/stowaway.yaml"))
	done := p.exec(binary, p.run("--label-filter=interruption", "--focus=^pod-spot-only-node$")...)
	const held = "holds the foreign pod accounts/stowaway"
	g.Expect(p.record().Specs).To(HaveExactElements(And(
		HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring(held)))))
	_, inCloud := p.writes()
	g.Expect(inCloud).NotTo(ContainElement(ContainSubstring("/experiments")))

	for _, done := range []result{done, p.exec(binary, p.sweep()...)} {
		node := p.kube("-n", "accounts", "get", "pod/stowaway", "-o=jsonpath={.spec.nodeName}{.metadata.deletionTimestamp}")
		g.Expect(p.kube("get", "node", node, `-o=jsonpath={.spec.unschedulable} {.metadata.annotations}`)).To(
			And(HavePrefix("true "), ContainSubstring(`"karpenter.sh/do-not-disrupt":"true"`)))
		g.Expect(strings.Join(strings.Fields(done.stderr), " ")).To(MatchRegexp(held + `.*\$\d+\.\d\d an hour`))
		g.Expect(done.code).To(Equal(2))
	}
	g.Expect(p.kube("get", "nodeclaims", "-l", "shakedown.test/run", "-o=jsonpath={..expireAfter}")).To(Equal("Never"))
	p.kube("-n", "accounts", "delete", "pod/stowaway")
	p.expect(0, binary, p.sweep()...)
	g.Expect(withoutOrphans(p.state())).To(ConsistOf(before))
}

// These share a sandbox, since one takes long to start.
func TestARunStaysWithinItsBounds(t *testing.T) {
	t.Parallel()
	p := newEmptyProduction(t)

	t.Run("a sandbox listens only on loopback", func(t *testing.T) {
		var addresses []net.IP
		for _, line := range p.processes() {
			addresses = append(addresses, listeningAddresses(t, strings.Fields(line)[0])...)
		}
		NewWithT(t).Expect(addresses).To(HaveEach(Satisfy(net.IP.IsLoopback)), "%v", addresses)
	})

	t.Run("the safety lever ends a run", func(t *testing.T) {
		g := NewWithT(t)
		pull := func(status fistypes.SafetyLeverStatusInput) {
			g.Expect(fis.NewFromConfig(p.cloud).UpdateSafetyLeverState(t.Context(), &fis.UpdateSafetyLeverStateInput{
				Id: new("default"), State: &fistypes.UpdateSafetyLeverStateInput{Status: status, Reason: new("an incident")},
			})).NotTo(BeNil())
		}
		_, rest := p.startUntil("starting a Deployment",
			p.run("--label-filter=interruption", "--focus=^pod-ec2-terminate")...)
		pull("engaged")
		defer pull("disengaged")
		g.Expect(rest()).To(Satisfy(func(done result) bool {
			return done.code == 2 && strings.Contains(done.stderr, "emergency stop")
		}))
	})

	t.Run("the node cap prevents a launch", func(t *testing.T) {
		g := NewWithT(t)
		p.config = filepath.Join(p.dir, "config.yaml")
		g.Expect(os.WriteFile(p.config, []byte("version: 1\ncaps: {nodes: 1}\n"), 0o600)).To(Succeed())
		g.Expect(os.RemoveAll(filepath.Join(p.dir, "out"))).To(Succeed())
		p.kube("create", "namespace", "accounts")
		p.kube("apply", "-f", absolute("testdata/crowd.yaml"))
		p.exec(binary, p.run("--focus=^linux-first-start$")...)
		ofRun := paged.Filter("tag:karpenter.sh/nodepool", "shakedown-"+p.record().ID+"-*")
		launched, err := paged.Instances(t.Context(), ec2.NewFromConfig(p.cloud), ofRun)
		g.Expect(len(launched), err).To(Equal(1))
		g.Expect(p.record().Specs).To(HaveExactElements(And(
			HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("caps.nodes is 1")))))
	})
}

func listeningAddresses(t *testing.T, pid string) (addresses []net.IP) {
	t.Helper()
	const listening = 0xa
	system, err := procfs.NewDefaultFS()
	if err != nil {
		t.Skip("only Linux keeps Karpenter on loopback: ", err)
	}
	number, _ := strconv.Atoi(pid)
	process, _ := system.Proc(number)
	files, _ := process.FileDescriptorTargets()
	v4, _ := system.NetTCP()
	v6, _ := system.NetTCP6()
	for _, socket := range append(v4, v6...) {
		if socket.St == listening && slices.Contains(files, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses
}

func TestARunNeverGivesItsFrequencyToOthers(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newProduction(t, "--setup=overlay-only")
	long := p.run("--label-filter=interruption", "--focus=^silent-kubelet$")
	// Their only node is of the fastest type, and the next of that type may be a little slower.
	g.Expect(p.expect(2, binary, long...).stderr).To(ContainSubstring("set minimumClusterTSCFrequency"))

	p.moveToSlowMetal()
	_, rest := p.startUntil("making room", long...)
	p.kube("-n", "accounts", "delete", "vm", "ledger")
	p.kube("delete", "nodeclaims", "--selector=karpenter.sh/nodepool=vms")
	done := rest()
	g.Expect(done.stderr).To(ContainSubstring("the TSC frequency for everyone's VMs now comes from the run's node"))
	g.Expect(done.code).To(Equal(2))
	g.Expect(p.kube("get", "nodeclaims", "-o", "name")).To(BeEmpty())

	g.Expect(p.expect(2, binary, long...).stderr).To(ContainSubstring("no other node runs VMs"))
}
