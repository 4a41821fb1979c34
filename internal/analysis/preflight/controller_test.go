package preflight_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
)

const chart = `apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: ops}
spec:
  replicas: %d
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}]
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]}
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
      containers: [{name: controller, resources: {limits: {memory: %s}}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  limits: {%s}
  template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [%s]}}
`

func findingsOn(t *testing.T, snapshot *evidence.Snapshot, cause finding.Cause) []finding.Finding {
	t.Helper()
	report, err := preflight.Check(snapshot)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return f.Cause != cause })
}

func commandHas(part string) OmegaMatcher {
	return HaveField("Remedy.Now", ContainElement(HaveField("Commands", ContainElement(ContainSubstring(part)))))
}

func TestReplicasAreHeldAgainstStaticNodesAndZones(t *testing.T) {
	fits := func(count int) OmegaMatcher {
		return HaveExactElements(And(HaveField("Severity", finding.Error),
			commandHas(fmt.Sprint("-n ops scale deployment/karpenter --replicas=", count))))
	}
	// A node is its zone, followed by ! if it is tainted or by * if it is Karpenter's.
	for _, c := range []struct {
		replicas int
		nodes    string
		want     OmegaMatcher
	}{
		{1, "a", BeEmpty()},
		{2, "a b", BeEmpty()},
		{2, "a b*", fits(1)},
		{2, "a a b*", HaveExactElements(HaveField("Severity", finding.Warning))},
		{2, "a a b!", fits(1)},
		{3, "a a b", BeEmpty()},
		{4, "a a a b", fits(3)},
	} {
		snapshot := read(t, fmt.Sprintf(chart, c.replicas, "1Gi", "cpu: 10", ""))
		snapshot.Coverage = map[string]evidence.Coverage{"Node": evidence.Listed}
		for i, word := range strings.Fields(c.nodes) {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i),
				Labels: map[string]string{corev1.LabelTopologyZone: word[:1]}}}
			switch word[1:] {
			case "!":
				node.Spec.Taints = []corev1.Taint{{Key: "storage", Effect: corev1.TaintEffectNoSchedule}}
			case "*":
				node.Labels[karpv1.NodePoolLabelKey] = "general"
			}
			snapshot.Add(node)
		}
		NewWithT(t).Expect(findingsOn(t, snapshot, finding.KarpenterSelfScheduling)).To(c.want, "%d replicas on %s",
			c.replicas, c.nodes)
	}
}

func TestTheMemoryLimitIsHeldAgainstThePoolsLimits(t *testing.T) {
	const metal = "{key: node.kubernetes.io/instance-type, operator: In, values: [c5n.metal]}"
	for _, c := range []struct {
		memory, limits, types string
		want                  OmegaMatcher
	}{
		{"1Gi", "cpu: 100", "", BeEmpty()},
		{"1Gi", "cpu: 3000", "", HaveExactElements(
			And(HaveField("Summary", ContainSubstring("allow 1500 of")), commandHas("--limits=memory=")))},
		{"1Gi", "cpu: 3000", metal, BeEmpty()},
		{"1Gi", "cpu: 3000, memory: 100Gi", "", BeEmpty()},
		{"1Gi", "", "", HaveExactElements(HaveField("Summary", ContainSubstring("nothing limits NodePool general")))},
		{"1Gi", "nvidia.com/gpu: 4", "{key: karpenter.k8s.aws/instance-family, operator: In, values: [g5]}", BeEmpty()},
		{"1Gi", "nvidia.com/gpu: 4", "", HaveExactElements(HaveField("Summary", ContainSubstring("nothing limits")))},
		{"0", "", "", BeEmpty()},
	} {
		NewWithT(t).Expect(findingsOn(t, read(t, fmt.Sprintf(chart, 1, c.memory, c.limits, c.types)),
			finding.KarpenterOOM)).To(c.want, "%s with %s", c.memory, c.limits)
	}
}

func TestTheMemoryLimitIsHeldAgainstTheVMsToo(t *testing.T) {
	const guest = "domain: {memory: {guest: 1Gi}}"
	const many = "apiVersion: %s\nkind: %s\nmetadata: {name: lab, namespace: lab}\nspec: {replicas: %d, %s}"
	for name, declare := range map[string]func(vms int) []string{
		"one by one": func(vms int) []string {
			return lo.Times(vms, func(i int) string { return vmOf(fmt.Sprint("vm-", i), guest) })
		},
		"a pool": func(vms int) []string {
			return []string{fmt.Sprintf(many, "pool.kubevirt.io/v1beta1", "VirtualMachinePool", vms,
				"virtualMachineTemplate: {spec: {template: {spec: {"+guest+"}}}}")}
		},
		"a replica set": func(vms int) []string {
			return []string{fmt.Sprintf(many, "kubevirt.io/v1", "VirtualMachineInstanceReplicaSet", vms,
				"template: {spec: {"+guest+"}}")}
		},
	} {
		with := func(vms int) []finding.Finding {
			all := append(declare(vms), fmt.Sprintf(chart, 1, "1Gi", "cpu: 200", ""))
			return findingsOn(t, read(t, strings.Join(all, "\n---\n")), finding.KarpenterOOM)
		}
		NewWithT(t).Expect(with(400)).To(BeEmpty(), name)
		NewWithT(t).Expect(with(800)).To(HaveExactElements(commandHas("--limits=memory=1152Mi")), name)
	}
}
