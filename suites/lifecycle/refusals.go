package lifecycle

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
)

var drills = []any{Label("lifecycle", "drill"), Needs(Karpenter, KubeVirt, NodeOverlays)}

// No node is launched in these until the remedy has let the VM's pod in.
var _ = Describe("refusals:", drills, func() {
	start := func(ctx context.Context, options ...fixtures.VMOption) *virtv1.VirtualMachine {
		GinkgoHelper()
		on := fixtures.On(nodepool.ForVMs(ctx, f).Placement)
		By("starting a VM")
		return vm.Start(ctx, f, fixtures.LinuxVM("linux-0", append(options, on)...))
	}
	expectCure := func(ctx context.Context, stuck *virtv1.VirtualMachine, words string, cause finding.Cause, step string) {
		GinkgoHelper()
		vm.WaitRefusal(ctx, f, stuck, words)
		drill.Cure(ctx, f, drill.Stall{Workload: stuck.Name, Cause: cause, Also: []finding.Cause{}}, step)
	}

	It("A VM that is larger than its namespace's quota gets no pod [drill-namespace-quota]", func(ctx SpecContext) {
		f.Inject(ctx, fault.TightQuota())
		expectCure(ctx, start(ctx), "exceeded quota", finding.ResourceQuotaExceeded, finding.StepRaiseQuota)
	})

	It("A VM in a namespace for restricted pods gets no pod [drill-pod-security]", func(ctx SpecContext) {
		if vm.Settings(ctx, f).Spec.Configuration.SeccompConfiguration != nil {
			f.Inapplicable("The setup gives launchers a seccomp profile, with which they meet that level.")
		}
		f.Inject(ctx, fault.RestrictPods())
		expectCure(ctx, start(ctx), "violates PodSecurity", finding.AdmissionDenied, finding.StepAllowBaseline)
	})

	It("A webhook that outlived its service keeps a VM from its pod [drill-abandoned-webhook]",
		Changes(target.AdmissionWebhooks), func(ctx SpecContext) {
			f.Inject(ctx, fault.AbandonWebhook())
			expectCure(ctx, start(ctx), "failed calling webhook", finding.WebhookUnreachable, finding.StepBypassWebhook)
		})

	It("A VM whose PriorityClass does not exist gets no pod [drill-priority-class-missing]", func(ctx SpecContext) {
		stuck := start(ctx, func(machine *virtv1.VirtualMachine) {
			machine.Spec.Template.Spec.PriorityClassName = f.Namespace()
		})
		expectCure(ctx, stuck, "no PriorityClass", finding.ReferenceNotFound, finding.StepDoWithout)
	})

	// The name is the namespace's, which no cluster-wide instancetype has.
	createInstancetype := func(ctx context.Context) {
		GinkgoHelper()
		size := &instancetypev1.VirtualMachineInstancetype{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace()}}
		size.Spec.CPU.Guest, size.Spec.Memory.Guest = 1, resource.MustParse("1Gi")
		f.Create(ctx, size)
	}

	It("A VM that names its namespace's instancetype without the kind does not start [drill-instancetype-kind]",
		func(ctx SpecContext) {
			createInstancetype(ctx)
			stuck := start(ctx, func(machine *virtv1.VirtualMachine) {
				machine.Spec.Instancetype = &virtv1.InstancetypeMatcher{Name: f.Namespace()}
				machine.Spec.Template.Spec.Domain.Memory = nil
			})
			expectCure(ctx, stuck, "not found", finding.InstancetypeNotFound, finding.StepCorrectKind)
		})

	// virt-api would refuse the VM if it came second. The VM's events still say that the instancetype is missing.
	It("A VM that was applied before its instancetype, and conflicts with it, does not start "+
		"[drill-instancetype-conflict]", func(ctx SpecContext) {
		stuck := start(ctx, func(machine *virtv1.VirtualMachine) {
			machine.Spec.Instancetype = &virtv1.InstancetypeMatcher{Name: f.Namespace(), Kind: "VirtualMachineInstancetype"}
		})
		vm.WaitRefusal(ctx, f, stuck, "not found")
		createInstancetype(ctx)
		expectCure(ctx, stuck, "conflicts with", finding.VMSpecRejected, finding.StepKeepInstancetype)
	})

	It("While virt-controller is scaled to zero, a VM gets no status [drill-virt-controller-stopped]",
		Changes(target.KubeVirtWorkloads), func(ctx SpecContext) {
			f.Inject(ctx, fault.StopVirtController())
			stall := drill.Stall{Workload: start(ctx).Name, Cause: finding.KubeVirtNotReady, Overdue: true}
			drill.Cure(ctx, f, stall, finding.StepStartController)
		})
})
