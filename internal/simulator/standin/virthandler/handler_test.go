package virthandler

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/virtnode"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubelet"
)

func handlerOver(objects ...client.Object) *Handler {
	// The default tracker keeps managed fields, and cannot do that for a VMI.
	tracker := clienttesting.NewObjectTracker(kube.Scheme(), scheme.Codecs.UniversalDecoder())
	cluster := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjectTracker(tracker).WithObjects(objects...).
		WithIndex(&corev1.Pod{}, kubelet.NodeIndex, func(o client.Object) []string {
			return []string{o.(*corev1.Pod).Spec.NodeName}
		}).Build()
	return &Handler{
		client: cluster, kubelet: &kubelet.Kubelet{}, events: &record.FakeRecorder{},
		daemons: map[string]*daemon{}, guests: map[types.UID]*guest{},
	}
}

func TestLabelsAndDevicesFollowTheDaemonsPod(t *testing.T) {
	for typeName, want := range map[string]struct{ kvm, hertz int64 }{
		"c5n.metal": {1000, 2_999_990_000}, "m5.large": {0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			hardware, _ := ec2type.Find(typeName)
			alive, _ := labels.ConvertSelectorToLabelsMap(kubelet.AliveSelector + ",cpu-model.node.kubevirt.io/Invented=true")
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: labels.Merge(alive, hardware.Labels())},
				Status:     corev1.NodeStatus{Capacity: hardware.Capacity(), Allocatable: hardware.Capacity()},
			}
			h := handlerOver(node)
			h.frequencies = map[string]int64{"c5n.metal": 2_999_990_000}
			settle := func() map[string]string {
				for range 2 {
					g.Expect(h.syncNode(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(node)})).Error().
						NotTo(HaveOccurred())
					<-time.After(2 * startDelay) // The bubble's clock jumps.
				}
				g.Expect(h.client.Get(ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
				return node.Labels
			}
			g.Expect(settle()).NotTo(HaveKey(kube.LabelSchedulable))

			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "h", Labels: map[string]string{virtv1.AppLabel: "virt-handler"}},
			}
			pod.Spec.NodeName, pod.Status.Phase = "n", corev1.PodRunning
			g.Expect(h.client.Create(ctx, pod)).To(Succeed())
			g.Expect(settle()).
				To(And(HaveKeyWithValue(kube.LabelSchedulable, "true"), Not(HaveKey("cpu-model.node.kubevirt.io/Invented"))))
			g.Expect(node.Status.Allocatable.Name(kube.DeviceKVM, "").Value()).To(Equal(want.kvm))
			g.Expect(kube.NodeFrequency(node)).To(Equal(want.hertz))

			g.Expect(h.client.Delete(ctx, pod)).To(Succeed())
			g.Expect(settle()).To(HaveKeyWithValue(kube.LabelSchedulable, "false"))

			h.frequencies, pod.ResourceVersion = nil, ""
			g.Expect(h.client.Create(ctx, pod)).To(Succeed())
			g.Expect(settle()).To(HaveKeyWithValue(kube.LabelSchedulable, "true"))
			g.Expect(kube.NodeFrequency(node)).To(Equal(want.hertz), "A restart of the handler changed the clock.")
		})
	}
}

func TestAHungGuestFailsAtTheEndOfItsGracePeriod(t *testing.T) {
	for hung, want := range map[string]struct {
		after time.Duration
		phase virtv1.VirtualMachineInstancePhase
	}{"": {shutdownDelay, virtv1.Succeeded}, "true": {time.Hour, virtv1.Failed}} {
		synctest.Test(t, func(t *testing.T) {
			g := NewWithT(t)
			vmi := &virtv1.VirtualMachineInstance{
				ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{AnnotationHung: hung}},
			}
			vmi.Spec.TerminationGracePeriodSeconds, vmi.Status.Phase = new(int64(3600)), virtv1.Running
			h := handlerOver(vmi)
			g.Expect(h.shutDown(t.Context(), vmi, &corev1.Pod{})).To(Equal(reconcile.Result{RequeueAfter: want.after}))
			<-time.After(want.after)
			g.Expect(h.shutDown(t.Context(), vmi, &corev1.Pod{})).To(BeZero())
			g.Expect(vmi.Status.Phase).To(Equal(want.phase))
		})
	}
}

func TestAGuestReportsTheMachineTypeThatItsNodeIsLabelledWith(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	alive, _ := labels.ConvertSelectorToLabelsMap(kubelet.AliveSelector)
	vmi := &virtv1.VirtualMachineInstance{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "a"}}
	vmi.Spec.Domain.Machine, vmi.Status.NodeName, vmi.Status.Phase = &virtv1.Machine{Type: "q35"}, "n", virtv1.Scheduled
	running := func(app string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: app, Labels: map[string]string{virtv1.AppLabel: app}}}
		pod.Spec.NodeName, pod.Status.Phase = "n", corev1.PodRunning
		return pod
	}
	launcher := running("virt-launcher")
	launcher.OwnerReferences = []metav1.OwnerReference{{UID: vmi.UID, Controller: new(true)}}
	h := handlerOver(vmi, launcher, running("virt-handler"),
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: alive}})

	g.Expect(h.syncVMI(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(vmi)})).To(BeZero())
	g.Expect(h.client.Get(ctx, client.ObjectKeyFromObject(vmi), vmi)).To(Succeed())
	g.Expect(vmi.Status.Machine).To(HaveField("Type", HavePrefix("pc-q35-")))
	hardware, _ := ec2type.Find("c5n.metal")
	g.Expect(virtnode.Labels(hardware)).To(HaveKey(virtv1.SupportedMachineTypeLabel + vmi.Status.Machine.Type))
}

func TestNodesOfOneTypeDifferInFrequency(t *testing.T) {
	g, h := NewWithT(t), handlerOver()
	h.frequencies = map[string]int64{"m5.metal": 2_499_996_000}
	join := func(name, typeName string) int64 {
		hardware, _ := ec2type.Find(typeName)
		h.daemons[name] = &daemon{}
		return h.measure(&corev1.Node{}, hardware, h.daemons[name])
	}
	var measured []int64
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		measured = append(measured, join(name, "c5n.metal"))
	}
	g.Expect(measured).To(Equal([]int64{2_999_998_000, 2_999_997_000, 2_999_996_000, 2_999_995_000, 2_999_998_000}))
	g.Expect(join("f", "m5.metal")).To(BeEquivalentTo(2_499_996_000))
	g.Expect(join("g", "m5.metal")).To(BeEquivalentTo(2_499_995_000))
}

func TestCirrOSUnderSecureBootIgnoresAShutdown(t *testing.T) {
	heeds := func(image string, loader virtv1.Bootloader) bool {
		vmi := &virtv1.VirtualMachineInstance{}
		vmi.Spec.Domain.Firmware = &virtv1.Firmware{Bootloader: &loader}
		vmi.Spec.Volumes = []virtv1.Volume{
			{VolumeSource: virtv1.VolumeSource{ContainerDisk: &virtv1.ContainerDiskSource{Image: image}}},
		}
		return heedsShutdown(vmi)
	}
	g := NewWithT(t)
	g.Expect(heeds("example.com/cirros:1", virtv1.Bootloader{EFI: &virtv1.EFI{}})).To(BeFalse())
	g.Expect(heeds("example.com/cirros:1", virtv1.Bootloader{BIOS: &virtv1.BIOS{}})).To(BeTrue())
	g.Expect(heeds("example.com/windows:10", virtv1.Bootloader{EFI: &virtv1.EFI{}})).To(BeTrue())
}
