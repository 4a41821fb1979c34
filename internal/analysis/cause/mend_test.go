package cause_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

// mended has the commands for now of a finding about the first object of a dump.
func mended(t *testing.T, id finding.Cause, item, dump string) string {
	t.Helper()
	s, err := evidence.Read([]string{"-"}, strings.NewReader(dump))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	objects := s.Objects()
	subject := objects[max(0, slices.IndexFunc(objects, func(o evidence.Object) bool {
		return evidence.KindOf(o) == "VirtualMachine"
	}))]
	found := []finding.Finding{cause.New(id, evidence.SubjectOf(subject), cause.Names{})}
	c := cause.NewCluster(s)
	c.FillRemedy(&found[0], item)
	c.Complete(found)
	_, commands := wording(found[0])
	return commands
}

// The drills apply these steps. Here, one edit of the evidence makes each untrue or unsafe, and it must then go.
func TestAStepIsOfferedOnlyWhereItIsSafe(t *testing.T) {
	const (
		vm   = "apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nmetadata: {name: mail, namespace: lab}\n"
		vmi  = "---\napiVersion: kubevirt.io/v1\nkind: VirtualMachineInstance\nmetadata: {name: mail, namespace: lab}\n"
		dead = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus: {conditions: [{type: Ready, status: Unknown}]}\n" +
			"---\napiVersion: karpenter.sh/v1\nkind: NodeClaim\nmetadata: {name: vms-x2k9p}\nspec: {}\nstatus: {nodeName: a}\n"
		deleted = `deletionTimestamp: "2026-03-01T05:00:00Z", finalizers: [corp.example/backup]}`
	)
	refused := func(why string) string {
		return vm + "status: {conditions: [{type: Failure, message: '" + why + "'}]}\n"
	}
	seccomp := refused(`violates PodSecurity "restricted:v1.33": seccompProfile (pod must set a type)`)
	held := strings.Replace(vm, "}", ", "+deleted, 1)
	for _, c := range []struct {
		cause                    finding.Cause
		item, dump, want, is, to string
	}{
		{finding.ResourceQuotaExceeded, "",
			refused("exceeded quota: team, requested: corp.example/gpu=1,memory=3Gi, used: corp.example/gpu=2,memory=512Mi, " +
				"limited: corp.example/gpu=2,memory=2Gi"),
			`~1gpu","value":"3"},{"op":"test","path":"/spec/hard/memory","value":"2Gi"},` +
				`{"op":"replace","path":"/spec/hard/memory","value":"3584Mi"}`, "memory=512Mi", "cpu=1"},
		{finding.AdmissionDenied, "", seccomp, "enforce=baseline", "type)", "type), privileged (compute)"},
		{finding.AdmissionDenied, "", seccomp, "enforce=baseline", "must set", "must not set"},
		{finding.WebhookUnreachable, "", refused(`failed calling webhook "a.corp.example": Post: service "gate" not found`),
			`"failurePolicy":"Ignore"`, "corp.example", "kubevirt.io"},
		{finding.VMSpecRejected, "",
			refused("VM field(s) spec.template.spec.domain.memory, spec.template.spec.domain.cpu.sockets conflicts with " +
				"selected instance type"),
			`domain/memory"},{"op":"remove","path":"/spec/template/spec/domain/cpu/sockets"}`, "domain.cpu", "nodeSelector"},
		{finding.ReferenceNotFound, "PriorityClass/gold",
			vm + "spec: {runStrategy: Always, template: {spec: {priorityClassName: gold}}}\n" +
				vmi + "status: {phase: Pending}\n",
			"delete virtualmachineinstance/mail --wait=false", "Pending", "Running"},
		{finding.VMStuckTerminating, "", held, "/metadata/finalizers/0", "]}\n", "]}\n" + vmi},
		{finding.VMStuckTerminating, "", held, "/metadata/finalizers/0", "corp.example/backup", "foregroundDeletion"},
		{finding.NodeStuckTerminating, "",
			"apiVersion: v1\nkind: Node\nmetadata: {name: a, labels: {karpenter.sh/nodepool: vms}, " + deleted + "\n",
			"/metadata/finalizers/0", "backup]", "backup, karpenter.sh/termination]"},
		{finding.NodeNotReady, "", dead, "delete nodeclaim/vms-x2k9p", "spec: {}", "spec: {terminationGracePeriod: 1m}"},
		{finding.PodPreempted, "", vm + "spec: {runStrategy: Manual}\n" + vmi + "status: {phase: Failed}\n",
			`"runStrategy":"Always"`, "Manual", "Halted"},
		{finding.PodUnsupported, "",
			vm + "spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
				"{nodeSelectorTerms: [{matchFields: [{key: metadata.name}], matchExpressions: [{key: rack}]}]}}}}}}\n" +
				vmi + "status: {phase: Scheduling}\n",
			"nodeSelectorTerms/0/matchFields", "[{key: rack}]", "[]"},
		{finding.GuestStartFailed, "", vm, "-n lab logs -l vm.kubevirt.io/name=mail -c compute", "}\n",
			"}\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: virt-launcher-mail-x2k9p, namespace: lab, " +
				"labels: {kubevirt.io: virt-launcher}, annotations: {kubevirt.io/domain: mail}}\n"},
	} {
		t.Run(string(c.cause), func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(mended(t, c.cause, c.item, c.dump)).To(ContainSubstring(c.want))
			g.Expect(mended(t, c.cause, c.item, strings.Replace(c.dump, c.is, c.to, 1))).NotTo(ContainSubstring(c.want))
		})
	}
}
