// Package lifecycle holds the specs that take a VM through its life.
package lifecycle

import (
	"context"
	"fmt"
	"math"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
)

var f = framework.New()

var _ = DescribeTableSubtree("lifecycle:", Label("lifecycle", "conformance"), func(guest fixtures.Guest) {
	title := func(promise, id string) string {
		return fmt.Sprintf("%s %s [%s-%s]", guest.Title, promise, guest.ID, id)
	}
	var pools nodepool.Pools
	var on fixtures.VMOption

	BeforeEach(func(ctx SpecContext) {
		pools = nodepool.Copy(ctx, f, 2)
		on = fixtures.On(pools.Placement)
	})

	boot := func(ctx context.Context) *virtv1.VirtualMachineInstance {
		GinkgoHelper()
		By("starting a VM")
		return vm.Run(ctx, f, guest.New(guest.ID+"-0", on))
	}

	It(title("starts when there are no nodes", "first-start"), func(ctx SpecContext) {
		f.Premise(len(nodepool.Claims(ctx, f)) == 0, "the pools start without nodes")
		Expect(boot(ctx)).To(vm.BeOnNewNode(f))
		Expect(len(nodepool.Claims(ctx, f))).To(Equal(1), "One VM made Karpenter launch several nodes.")
	})

	It(title("stops and starts again", "stop-start"), func(ctx SpecContext) {
		vmi := boot(ctx)
		vm.Stop(ctx, f, vmi)
		expectCleanShutdown(ctx, vmi)

		By("starting it again")
		vm.PowerOn(ctx, f, vmi)
		vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode)
	})

	It(title("restarts", "restart"), func(ctx SpecContext) {
		vmi := boot(ctx)
		vm.Restart(ctx, f, vmi)
		expectCleanShutdown(ctx, vmi)
	})

	It(title("pauses and resumes", "pause"), func(ctx SpecContext) {
		vmi, instances := boot(ctx), f.KubeVirt.KubevirtV1().VirtualMachineInstances(f.Namespace())

		By("pausing it")
		Expect(instances.Pause(ctx, vmi.Name, &virtv1.PauseOptions{})).To(Succeed())
		vm.WaitStatus(ctx, f, vmi, virtv1.VirtualMachineStatusPaused)

		By("resuming it")
		Expect(instances.Unpause(ctx, vmi.Name, &virtv1.UnpauseOptions{})).To(Succeed())
		resumed := vm.WaitRunningWithin(ctx, f, vmi, target.BudgetVMOnExistingNode)
		Expect(resumed.UID).To(Equal(vmi.UID), "The guest was restarted instead of resumed.")
	})

	Context("with consolidation", func() {
		BeforeEach(func() {
			for _, pool := range pools.Items {
				if nodepool.MeantForVMs(pool) && nodepool.Keeps(pool, karpv1.DisruptionReasonEmpty) {
					f.Inapplicable("The setup has Karpenter keep empty VM nodes, for ever or on a schedule.")
				}
			}
		})

		consolidate := func(ctx context.Context) {
			GinkgoHelper()
			By("waiting for Karpenter to remove the empty node")
			nodepool.CapConsolidateAfter(ctx, f, pools, 0)
			nodepool.WaitNoNodes(ctx, f)
		}

		It(title("starts after its old node was consolidated away", "start-after-consolidation"), func(ctx SpecContext) {
			vmi := boot(ctx)
			vm.Stop(ctx, f, vmi)
			expectCleanShutdown(ctx, vmi)
			consolidate(ctx)

			By("starting the VM again, with the owner's consolidateAfter")
			nodepool.CapConsolidateAfter(ctx, f, pools, math.MaxInt64)
			vm.PowerOn(ctx, f, vmi)
			Expect(vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode)).To(vm.BeOnNewNode(f))
		})

		It(title("leaves no node behind when it is deleted", "delete"), func(ctx SpecContext) {
			vmi := boot(ctx)
			f.Premise(len(nodepool.Claims(ctx, f)) > 0, "the VM runs on a node of the spec's pools")

			By("deleting it")
			Expect(vm.Client(f).Delete(ctx, vmi.Name, metav1.DeleteOptions{})).To(Succeed())
			vm.WaitNoInstance(ctx, f, vmi)
			consolidate(ctx)
		})
	})

	DescribeTable("run strategies",
		func(ctx SpecContext, strategy virtv1.VirtualMachineRunStrategy, afterCrash, afterShutdown bool) {
			By("starting two VMs with the run strategy " + string(strategy))
			crashing := vm.Start(ctx, f, guest.New("crashing", on, fixtures.WithRunStrategy(strategy)))
			stopped := vm.Run(ctx, f, guest.New("stopping", on, fixtures.WithRunStrategy(strategy)))
			crashed := vm.WaitRunning(ctx, f, crashing)

			By("crashing one and shutting the other down")
			Expect(f.Client().Delete(ctx, vm.Launcher(ctx, f, crashed), client.GracePeriodSeconds(0))).To(Succeed())
			f.Delete(ctx, vm.Launcher(ctx, f, stopped))
			f.Premise(ending(ctx, crashed) == virtv1.Failed, "the crash fails the VMI")
			f.Premise(ending(ctx, stopped) == virtv1.Succeeded, "the guest shuts down cleanly")

			// Staying off is no event to wait for. A VM that was due to start would have before this one runs.
			By("starting a third VM as a witness")
			vm.Run(ctx, f, guest.New("witness", on))
			for ended, returns := range map[*virtv1.VirtualMachineInstance]bool{crashed: afterCrash, stopped: afterShutdown} {
				if returns {
					vm.WaitReplaced(ctx, f, ended, target.BudgetNewNode)
				} else {
					vm.ExpectStaysOff(ctx, f, ended)
					vm.WaitStatus(ctx, f, ended, virtv1.VirtualMachineStatusStopped)
				}
			}
		},
		Entry(title("that always runs comes back after a crash and after a shutdown", "run-always"),
			virtv1.RunStrategyAlways, true, true),
		Entry(title("that reruns on failure comes back only after a crash", "run-on-failure"),
			virtv1.RunStrategyRerunOnFailure, true, false),
		Entry(title("that is run by hand stays off after a crash or a shutdown", "run-manual"),
			virtv1.RunStrategyManual, false, false),
		Entry(title("that runs once stays off after a crash or a shutdown", "run-once"),
			virtv1.RunStrategyOnce, false, false),
	)

	It(title("that is halted gets no node until it is started", "run-halted"), func(ctx SpecContext) {
		By("creating a halted VM")
		halted := vm.Start(ctx, f, guest.New(guest.ID+"-0", on, fixtures.WithRunStrategy(virtv1.RunStrategyHalted)))
		vm.WaitStatus(ctx, f, halted, virtv1.VirtualMachineStatusStopped)
		if vm.Instance(ctx, f, halted.Name) != nil || len(nodepool.Claims(ctx, f)) > 0 {
			f.Fail("The halted VM has an instance or a node.")
		}

		By("starting it")
		vm.PowerOn(ctx, f, halted)
		vm.WaitRunning(ctx, f, halted)
	})
},
	Entry("Linux", framework.NeedsOf(fixtures.Linux), fixtures.Linux),
	Entry("Windows", framework.NeedsOf(fixtures.Windows), fixtures.Windows),
)

func ending(ctx context.Context, vmi *virtv1.VirtualMachineInstance) virtv1.VirtualMachineInstancePhase {
	GinkgoHelper()
	return vm.WaitEnded(ctx, f, vmi, target.BudgetVMOnExistingNode)
}

func expectCleanShutdown(ctx context.Context, vmi *virtv1.VirtualMachineInstance) {
	GinkgoHelper()
	Expect(ending(ctx, vmi)).To(Equal(virtv1.Succeeded), "The guest did not shut down cleanly.")
}
