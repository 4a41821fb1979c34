// Package vm runs a spec's VMs. Where only the name matters, a function takes a VM or its instance alike.
package vm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	virtclient "kubevirt.io/client-go/kubevirt/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
)

// Client has the subresources of the spec's VMs.
func Client(f *framework.Framework) virtclient.VirtualMachineInterface {
	return f.KubeVirt.KubevirtV1().VirtualMachines(f.Namespace())
}

// Start creates a VM, with the owner's image if there is one, and starts it if its run strategy does not.
func Start(ctx context.Context, f *framework.Framework, vm *virtv1.VirtualMachine) *virtv1.VirtualMachine {
	UseOwnersImage(f, vm)
	if f.State.OwnPools {
		fixtures.WithStockHardware()(vm) // Those pools do not declare the owner's CPU model and machine type.
	}
	f.Create(ctx, vm)
	if strategy, _ := vm.RunStrategy(); strategy == virtv1.RunStrategyManual {
		// virt-api's patch needs the status that virt-controller first has to write.
		WaitStatus(ctx, f, vm, virtv1.VirtualMachineStatusStopped)
		PowerOn(ctx, f, vm)
	}
	return vm
}

// UseOwnersImage gives a VM of the fixtures' the image that the configuration names, if it names one.
func UseOwnersImage(f *framework.Framework, vm *virtv1.VirtualMachine) {
	limits := f.Session.Limits
	fixtures.WithImages(limits.Images.Linux, limits.Images.Windows, limits.Disks.Source)(vm)
}

// Run is Start and WaitRunning.
func Run(ctx context.Context, f *framework.Framework, vm *virtv1.VirtualMachine) *virtv1.VirtualMachineInstance {
	return WaitRunning(ctx, f, Start(ctx, f, vm))
}

// PowerOn is `virtctl start`.
func PowerOn(ctx context.Context, f *framework.Framework, vm metav1.Object) {
	f.Must(Client(f).Start(ctx, vm.GetName(), &virtv1.StartOptions{}), "start VM "+vm.GetName())
}

// Stop is `virtctl stop`. It returns when the instance has gone.
func Stop(ctx context.Context, f *framework.Framework, vm metav1.Object) {
	ginkgo.By("stopping VM " + vm.GetName())
	f.Must(Client(f).Stop(ctx, vm.GetName(), &virtv1.StopOptions{}), "stop VM "+vm.GetName())
	WaitNoInstance(ctx, f, vm)
	WaitStatus(ctx, f, vm, virtv1.VirtualMachineStatusStopped)
}

// Restart is `virtctl restart`. It returns the next instance.
func Restart(
	ctx context.Context, f *framework.Framework, vmi *virtv1.VirtualMachineInstance,
) *virtv1.VirtualMachineInstance {
	ginkgo.By("restarting VM " + vmi.Name)
	f.Must(Client(f).Restart(ctx, vmi.Name, &virtv1.RestartOptions{}), "restart VM "+vmi.Name)
	return WaitReplaced(ctx, f, vmi, target.BudgetNewNode)
}

// SetRunStrategy stops or starts VMs as a change of their manifests does.
func SetRunStrategy(
	ctx context.Context, f *framework.Framework, strategy virtv1.VirtualMachineRunStrategy, vms ...*virtv1.VirtualMachine,
) {
	for _, vm := range vms {
		framework.Patch(ctx, f, vm, `{"spec":{"runStrategy":%q}}`, strategy)
	}
}

// Delete does not wait, and accepts VMs that have gone.
func Delete(ctx context.Context, f *framework.Framework, vms ...*virtv1.VirtualMachine) {
	for _, vm := range vms {
		f.Must(client.IgnoreNotFound(f.Client().Delete(ctx, vm)), "delete VM "+vm.Name)
	}
}

// Redeploy deletes VMs, and makes each anew as soon as its name is free. They must be fresh from the fixtures.
func Redeploy(ctx context.Context, f *framework.Framework, vms ...*virtv1.VirtualMachine) {
	Delete(ctx, f, vms...)
	for _, vm := range vms {
		WaitDeleted(ctx, f, vm)
		Start(ctx, f, vm)
	}
}

// Instance is a VM's present one, or nil.
func Instance(ctx context.Context, f *framework.Framework, name string) *virtv1.VirtualMachineInstance {
	return framework.Cached[virtv1.VirtualMachineInstance](ctx, f, f.Namespace(), name)
}

// Running is a VM's instance if that runs and is ready, or nil.
func Running(ctx context.Context, f *framework.Framework, name string) *virtv1.VirtualMachineInstance {
	vmi := Instance(ctx, f, name)
	if vmi == nil || !vmi.IsRunning() || vmi.DeletionTimestamp != nil ||
		!kube.VMIHas(vmi, virtv1.VirtualMachineInstanceReady) || !shows(ctx, f, name, virtv1.VirtualMachineStatusRunning) {
		return nil
	}
	return vmi
}

// Pod is a VM's present launcher, or nil.
func Pod(ctx context.Context, f *framework.Framework, name string) *corev1.Pod {
	if vmi := Instance(ctx, f, name); vmi != nil {
		for _, pod := range workload.Pods(ctx, f, client.MatchingLabels{virtv1.CreatedByLabel: string(vmi.UID)}) {
			// A migration adds a pod on another node.
			if vmi.Status.NodeName == "" || vmi.Status.NodeName == pod.Spec.NodeName {
				return pod
			}
		}
	}
	return nil
}

func shows(ctx context.Context, f *framework.Framework, name string, status virtv1.VirtualMachinePrintableStatus) bool {
	vm := framework.Cached[virtv1.VirtualMachine](ctx, f, f.Namespace(), name)
	return vm != nil && vm.Status.PrintableStatus == status && len(vm.Status.StateChangeRequests) == 0
}

// Launcher waits for the pod that KubeVirt makes for a VM.
func Launcher(ctx context.Context, f *framework.Framework, vm metav1.Object) (pod *corev1.Pod) {
	f.WaitUntil(ctx, target.BudgetController, "the launcher pod of VM "+vm.GetName(), func() bool {
		pod = Pod(ctx, f, vm.GetName())
		return pod != nil
	})
	return pod
}

// WaitRunning returns the VM's instance once that runs and is ready. There is time for a new node.
func WaitRunning(ctx context.Context, f *framework.Framework, vm metav1.Object) *virtv1.VirtualMachineInstance {
	return WaitRunningWithin(ctx, f, vm, target.BudgetNewNode)
}

// WaitRunningWithin is WaitRunning under another budget.
func WaitRunningWithin(
	ctx context.Context, f *framework.Framework, vm metav1.Object, budget target.Budget,
) *virtv1.VirtualMachineInstance {
	return waitInstance(ctx, f, vm.GetName(), "", budget)
}

// WaitReplaced returns the instance that follows another, once it runs and is ready.
func WaitReplaced(
	ctx context.Context, f *framework.Framework, old metav1.Object, budget target.Budget,
) *virtv1.VirtualMachineInstance {
	return waitInstance(ctx, f, old.GetName(), old.GetUID(), budget)
}

func waitInstance(
	ctx context.Context, f *framework.Framework, name string, old types.UID, budget target.Budget,
) (vmi *virtv1.VirtualMachineInstance) {
	if stalled := f.AwaitStart(ctx, budget, func() *corev1.Pod { return Pod(ctx, f, name) }, func() bool {
		vmi = Running(ctx, f, name)
		return vmi != nil && vmi.UID != old
	}); stalled != "" {
		state := "without an instance"
		if vmi = Instance(ctx, f, name); vmi != nil && vmi.UID == old {
			state = "on its old instance"
		} else if vmi != nil {
			state = string(vmi.Status.Phase)
		}
		f.Fail(fmt.Sprintf("VM %s/%s stayed %s %s.", f.Namespace(), name, state, stalled))
	}
	// Karpenter may notice that the node is ready only after the VM has.
	f.WaitUntil(ctx, target.BudgetController, "Karpenter to initialize node "+vmi.Status.NodeName, func() bool {
		return f.State.Recorder.Initialized(vmi.Status.NodeName)
	})
	return vmi
}

// WaitStatus waits until kubectl would show a status for the VM.
func WaitStatus(
	ctx context.Context, f *framework.Framework, vm metav1.Object, status virtv1.VirtualMachinePrintableStatus,
) {
	f.WaitUntil(ctx, target.BudgetVMOnExistingNode, fmt.Sprintf("VM %s to be %s", vm.GetName(), status), func() bool {
		return shows(ctx, f, vm.GetName(), status)
	})
}

// WaitNoInstance waits until the VM has neither a VMI nor a launcher pod.
func WaitNoInstance(ctx context.Context, f *framework.Framework, vm metav1.Object) {
	name := vm.GetName()
	f.WaitUntil(ctx, target.BudgetVMOnExistingNode, "the VMI and the pod of VM "+name+" to go", func() bool {
		pods := workload.Pods(ctx, f, client.MatchingLabels{kube.LabelVMName: name})
		return Instance(ctx, f, name) == nil && len(pods) == 0
	})
}

// WaitDeleted waits until a VM and its instance have gone.
func WaitDeleted(ctx context.Context, f *framework.Framework, vm metav1.Object) {
	name := vm.GetName()
	f.WaitUntil(ctx, target.BudgetVMOnExistingNode, "VM "+name+" to go", func() bool {
		return framework.Cached[virtv1.VirtualMachine](ctx, f, f.Namespace(), name) == nil && Instance(ctx, f, name) == nil
	})
}

// WaitEnded returns the phase in which an instance ended, even if it was replaced at once.
func WaitEnded(
	ctx context.Context, f *framework.Framework, vmi metav1.Object, budget target.Budget,
) (phase virtv1.VirtualMachineInstancePhase) {
	f.WaitUntil(ctx, budget, "VMI "+vmi.GetName()+" to end", func() bool {
		phase = virtv1.VirtualMachineInstancePhase(f.State.Recorder.LastState(vmi.GetUID()))
		return phase == virtv1.Succeeded || phase == virtv1.Failed
	})
	return phase
}

// WaitEvent has the premise that a VM's present pod gets an event before it runs.
func WaitEvent(ctx context.Context, f *framework.Framework, vm metav1.Object, reason string) {
	name := vm.GetName()
	f.Premise(f.Until(ctx, target.BudgetNewNode, func() bool {
		pod := Pod(ctx, f, name)
		return Running(ctx, f, name) != nil || (pod != nil && f.State.Recorder.HasReached(pod.UID, reason))
	}) && Running(ctx, f, name) == nil, "the pod of VM "+name+" meets "+reason)
}

// WaitRefusal has the premise that a condition of a VM comes to have some words.
func WaitRefusal(ctx context.Context, f *framework.Framework, vm metav1.Object, words string) {
	name := vm.GetName()
	f.Premise(f.Until(ctx, target.BudgetController, func() bool {
		seen := framework.Cached[virtv1.VirtualMachine](ctx, f, f.Namespace(), name)
		return seen != nil && slices.ContainsFunc(seen.Status.Conditions, func(c virtv1.VirtualMachineCondition) bool {
			return strings.Contains(c.Message, words)
		})
	}), "VM "+name+" is refused with `"+words+"`")
}

// BeOnNewNode matches an instance on a node that Karpenter launched while it waited.
func BeOnNewNode(f *framework.Framework) gomega.OmegaMatcher {
	return gcustom.MakeMatcher(func(vmi *virtv1.VirtualMachineInstance) (bool, error) {
		return f.State.Recorder.LaunchedFor(vmi.UID), nil
	}).WithTemplate("Expected VM {{.Actual.Name}} {{.To}} run on a node that was launched for it.")
}

// ExpectUndisturbed fails the spec unless an instance still runs, and none of the spec's nodes has drifted.
func ExpectUndisturbed(ctx context.Context, f *framework.Framework, vmi *virtv1.VirtualMachineInstance) {
	// Just after a migration, the VM's status and readiness can lag behind its instance.
	f.WaitUntil(ctx, target.BudgetController, "VM "+vmi.Name+" to show as running", func() bool {
		now := Instance(ctx, f, vmi.Name)
		if now == nil || now.UID != vmi.UID || !now.IsRunning() || now.DeletionTimestamp != nil {
			f.Fail("VM " + vmi.Name + " was restarted or stopped.")
		}
		return Running(ctx, f, vmi.Name) != nil
	})
	if claim := f.State.Recorder.DriftedClaim(); claim != "" {
		f.Fail("NodeClaim " + claim + " drifted, so its VMs will be restarted.")
	}
}

// ExpectStaysOff fails the spec if an instance that has ended has a successor.
func ExpectStaysOff(ctx context.Context, f *framework.Framework, ended *virtv1.VirtualMachineInstance) {
	if now := Instance(ctx, f, ended.Name); now != nil && now.UID != ended.UID {
		f.Fail("VM " + ended.Name + " was started again, against its run strategy.")
	}
}
