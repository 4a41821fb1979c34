package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

func TestAMirrorHoldsWhatACollectorWouldList(t *testing.T) {
	t.Parallel()
	g, c, ctx := NewWithT(t), newUser(t).bareCluster(), t.Context()
	collector, err := evidence.NewCollector(c.reader)
	g.Expect(err).NotTo(HaveOccurred())
	mirror := collector.Mirror(evidence.Focus{})
	content := func(s *evidence.Snapshot, err error) (string, error) {
		if err != nil {
			return "", err
		}
		return string(lo.Must(json.Marshal(s.Objects()))) + string(lo.Must(json.Marshal(s.Coverage))), nil
	}
	// catchUp waits until the mirror shows a word, and reports whether it has called anything a change.
	catchUp := func(word string) (changed bool) {
		t.Helper()
		var held string
		g.Eventually(func() (string, error) {
			news, err := mirror.Sync(ctx)
			if changed = changed || news; err == nil {
				held, err = content(mirror.Snapshot(ctx), nil)
			}
			return held, err
		}, "1m", "100ms").Should(ContainSubstring(word))
		return changed
	}
	expectSame := func() {
		t.Helper()
		g.Eventually(func(g Gomega) {
			listed, err := content(collector.Collect(ctx, evidence.Focus{}))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(mirror.Sync(ctx)).Error().NotTo(HaveOccurred())
			g.Expect(content(mirror.Snapshot(ctx), nil)).To(And(Equal(listed), Not(ContainSubstring("CANARY"))))
		}, "1m", "500ms").Should(Succeed())
	}
	pod := func(name string) string {
		return "---\n{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}, spec: {containers: [{name: a, image: a, " +
			"env: [{name: A, value: CANARY}], resources: {requests: {cpu: 1500m}}}]}}\n"
	}
	c.apply(pod("b") + pod("gone") + `---
{apiVersion: v1, kind: Node, metadata: {name: a, annotations: {kubevirt.io/heartbeat: "2026-03-01T08:00:00Z"}},
  spec: {providerID: a, taints: [{key: a, effect: NoSchedule}]},
  status: {images: [{names: [CANARY]}], capacity: {cpu: 2},
    conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-03-01T08:00:00Z"}]}}`)
	c.define("karpenter.sh", "NodePool", "Cluster") // Its group then lacks NodeClaims.
	g.Expect(catchUp(`"NodePool":"listed"`)).To(BeTrue())
	listed := c.lists()
	g.Expect(listed).NotTo(BeZero())

	c.kube("annotate", "node/a", "--overwrite", "kubevirt.io/heartbeat=2026-03-01T08:01:00Z", "unread=CANARY")
	c.kube("patch", "node/a", "--subresource=status", "-p",
		`{"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": "2026-03-01T08:05:00Z"}]}}`)
	g.Expect(catchUp("08:05:00Z")).To(BeFalse(), "heartbeats")
	c.kube("label", "node/a", "colour=green")
	g.Expect(catchUp("green")).To(BeTrue())
	c.kube("label", "node/a", "--overwrite", "colour=blue", "size=large")
	g.Expect(catchUp(`{"colour":"blue","size":"large"}`)).To(BeTrue())
	c.kube("label", "node/a", "--overwrite", "colour=green")
	g.Expect(catchUp(`{"colour":"green","size":"large"}`)).To(BeTrue())
	c.kube("label", "node/a", "size-")
	g.Expect(catchUp(`{"colour":"green"}`)).To(BeTrue())
	c.kube("delete", "pod/gone")
	c.apply(pod("a") + pod("c"))
	g.Expect(catchUp(`"name":"c"`)).To(BeTrue())
	g.Expect(c.lists()).To(Equal(listed))
	expectSame()

	c.define("kubevirt.io", "VirtualMachine", "Namespaced")
	g.Expect(catchUp(`"VirtualMachine":"listed"`)).To(BeTrue())
	vm := "{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: late}, spec: {template: {spec: " +
		"{volumes: [{name: init, cloudInitNoCloud: {userData: CANARY}}]}}}}"
	c.apply(vm)
	g.Expect(catchUp("late")).To(BeTrue())
	expectSame()

	// An object that does not decode is a gap for as long as it is there.
	c.apply(strings.Replace(vm, "spec: {template", "spec: {running: perhaps, template", 1))
	g.Eventually(func() (int, error) {
		_, err := mirror.Sync(ctx)
		return len(mirror.Snapshot(ctx).VMs), err
	}, "1m").Should(BeZero())
	g.Expect(mirror.Snapshot(ctx).Gaps).
		To(ContainElement(And(HaveField("What", "one of the virtualmachines"), HaveField("Needed", true))))
	c.kube("delete", "crd/virtualmachines.kubevirt.io")
	g.Expect(catchUp(`"VirtualMachine":"not-served"`)).To(BeTrue())

	// The rights of earlier releases, but for pods.
	shipped, err := os.ReadFile("../../deploy/read.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	c.apply(strings.Replace(string(shipped), "verbs: [list, watch], resources: [nodes, pods,",
		"verbs: [list], resources: [nodes]}\n  - {apiGroups: [\"\"], verbs: [list, watch], resources: [pods,", 1))
	c.kube("delete", "pod/b")
	g.Expect(c.plane.APIServer.Stop()).To(Succeed())
	g.Expect(mirror.Sync(ctx)).Error().To(MatchError(ContainSubstring("cannot read the cluster")))
	g.Expect(mirror.Broken()).To(Receive())
	g.Expect(c.plane.APIServer.Start()).To(Succeed())
	g.Expect(catchUp(`"name":"c"`)).To(BeTrue())
	g.Expect(mirror.Snapshot(ctx)).To(And(HaveField("Unread()", ConsistOf("nodes")), HaveField("Pods", HaveLen(2)),
		HaveField("Gaps", ContainElement(HaveField("Command", "kubectl auth can-i watch nodes -A")))))
	listed = c.lists()
	g.Expect(mirror.Sync(ctx)).To(BeFalse())
	c.apply(string(shipped))
	g.Expect(c.lists()).To(Equal(listed))
	g.Expect(catchUp("green")).To(BeTrue())
	expectSame()

	// The watches stay open then, and say nothing.
	g.Expect(c.plane.Etcd.Stop()).To(Succeed())
	g.Eventually(func() error { return lo.T2(mirror.Sync(ctx)).B }, "1m").
		Should(MatchError(ContainSubstring("check etcd")))
}
