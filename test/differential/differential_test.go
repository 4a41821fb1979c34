// Package differential holds preflight's predictions and diagnose's findings against what the real controllers do.
package differential

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/virtnode"
	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/session"
)

var (
	count = flag.Int("configurations", 6, "how many configurations to draw")
	seed  = flag.Uint64("seed", 1, "which ones")
	virt  = flag.String("kubevirt", "", "its version, instead of the default")
)

var f = New()

const pinned = 2_400_000_000

type configuration struct {
	Types                      []string
	Undeclared                 string
	DeclaresTSC, DeclaresExtra bool
	Pinned, Tainted, Decoy     bool
	NodeLimit                  int64
	Overlay                    string
	Guest, Memory              string
	Fullness                   string
	// Migration is what the pool declares for the target of one, if the VM is to migrate.
	Migration string
	// Need is a key of needs. Told is whether Karpenter is told that the nodes have it, and Has whether they do.
	Need      string
	Told, Has bool
	// Twins has two nodes run in the place of one, which differ in frequency. DeclaresLower covers the second's too.
	Twins, DeclaresLower bool
}

func draw(random *rand.Rand, need string) configuration {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	chance := func(percent int) bool { return random.IntN(100) < percent }
	c := configuration{
		Types:       []string{pick("c5n.metal", "m5.metal", "c6i.metal", "c7i.metal-24xl")},
		Undeclared:  pick("", "", "", "", "", "", "", "", "", "", "", "", kube.LabelSchedulable, kube.LabelQ35),
		DeclaresTSC: chance(50), DeclaresExtra: chance(65), Pinned: chance(40), Decoy: chance(30),
		Overlay: pick("every metal size", "every metal size", "every metal size", "every metal size", "metal", "metal",
			"everything", "none"),
		Guest:    pick("linux", "windows", "windows", "invtsc", "cpu model"),
		Memory:   pick("2Gi", "2Gi", "8Gi", "8Gi", "64Gi", "220Gi"),
		Fullness: pick("empty", "room", "full", "full"),
	}
	if chance(35) {
		c.Types = append(c.Types, pick("m5.4xlarge", "m7i.metal-24xl"))
	}
	if chance(20) {
		c.NodeLimit = 1 + random.Int64N(2)
	}
	c.Tainted = c.Fullness == "empty" && chance(15)
	c.Migration = pick("", "nothing", "the machine type", "all", "all")
	if need != "" {
		c.drawNeed(random, need)
	}
	c.Twins, c.DeclaresLower = chance(50) && c.Fullness != "empty" && c.NodeLimit != 1, chance(50)
	return c
}

func (c configuration) build(ctx context.Context) nodepool.Pools {
	first, _ := ec2type.Find(c.Types[0])
	nodepool.RemoveOverlays(ctx, f)
	vm.EditSettings(ctx, f, func(spec *virtv1.KubeVirtSpec) {
		spec.Configuration.CPUModel, spec.Configuration.ArchitectureConfiguration = "", nil
	})
	hertz := virtnode.Frequency(first, 0, 0)
	if vm.UnpinFrequency(ctx, f); c.Pinned {
		hertz = pinned
		vm.EditSettings(ctx, f, func(spec *virtv1.KubeVirtSpec) {
			settings := &spec.Configuration.DeveloperConfiguration
			*settings = cmp.Or(*settings, &virtv1.DeveloperConfiguration{})
			(*settings).MinimumClusterTSCFrequency = &hertz
		})
	}
	overlay := fixtures.DeviceOverlay("devices")
	if sizes := map[string][]string{"metal": {"metal"},
		"every metal size": ec2type.MetalSizes()}[c.Overlay]; sizes != nil {
		overlay.Spec.Requirements = []karpv1alpha1.NodeSelectorRequirement{
			{Key: kube.LabelInstanceSize, Operator: corev1.NodeSelectorOpIn, Values: sizes},
		}
	}
	if c.Overlay != "none" {
		nodepool.CreateOverlay(ctx, f, overlay)
	}
	pool := fixtures.VMPool("vms", fixtures.WithInstanceTypes(c.Types...))
	labels := pool.Spec.Template.Labels
	delete(labels, c.Undeclared)
	if c.DeclaresTSC {
		labels[kube.TSCSelector(hertz)] = "true"
	}
	if c.DeclaresTSC && c.DeclaresLower {
		labels[kube.TSCSelector(virtnode.Frequency(first, 0, 1))] = "true"
	}
	if c.DeclaresExtra {
		labels[kube.LabelInvariantTSC], labels[virtv1.CPUModelLabel+"Haswell"] = "true", "true"
	}
	for key := range virtnode.Labels(first) {
		// Another type would not keep the labels of this one's CPU, and a guest with a feature takes none of them.
		ofCPU := strings.HasPrefix(key, "cpu-") && !strings.HasPrefix(key, virtv1.CPUTimerLabel) &&
			!strings.HasPrefix(key, virtv1.CPUModelLabel) && len(c.Types) == 1 && c.Guest != "invtsc"
		ofMachine := key == virtv1.SupportedMachineTypeLabel+virtnode.Machine(lo.Ternary(c.Need == "arm64", "virt", "q35"))
		if c.Migration == "all" && (ofCPU || ofMachine) || c.Migration == "the machine type" && ofMachine {
			labels[key] = "true"
		}
	}
	if c.NodeLimit > 0 {
		fixtures.WithCPULimit(c.NodeLimit * first.VCPUs)(pool)
	}
	if c.Tainted {
		pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "vms", Effect: corev1.TaintEffectNoSchedule}}
	}
	if c.Decoy {
		nodepool.Create(ctx, f, fixtures.VMPool("web", fixtures.WithoutLabels(), fixtures.WithInstanceTypes("m6i.8xlarge")))
	}
	c.provide(ctx, pool)
	pools := nodepool.Create(ctx, f, pool)
	if c.Fullness != "empty" {
		c.launch(ctx, pools, first)
	}
	return pools
}

func (c configuration) launch(ctx context.Context, pools nodepool.Pools, hardware ec2type.Type) {
	// A prediction is of the cluster as it is, so that must not change under it.
	settle := func(node *corev1.Node) {
		nodepool.WaitNode(ctx, f, node.Name, target.BudgetNewNode, "to be labelled", func(node *corev1.Node) bool {
			return node.Annotations[virtv1.VirtHandlerHeartbeat] != ""
		})
		f.WaitUntil(ctx, target.BudgetController, "the node's devices", func() bool { return c.runPlugin(ctx) })
	}
	nodes := []*corev1.Node{nodepool.LaunchNode(ctx, f, pools, hardware.Name)}
	if settle(nodes[0]); c.Twins {
		nodes = append(nodes, nodepool.LaunchSpare(ctx, f, pools, nodes[0], corev1.LabelHostname))
		settle(nodes[1])
	}
	for _, node := range nodes {
		if c.Fullness == "full" {
			nodepool.Fill(ctx, f, pools, node.Name)
		}
	}
}

func (c configuration) vm(pools nodepool.Pools) *virtv1.VirtualMachine {
	guest := map[string]fixtures.Guest{
		"linux": fixtures.Linux, "cpu model": fixtures.Linux, "windows": fixtures.Windows, "invtsc": fixtures.InvariantTSC,
	}[c.Guest]
	machine := guest.New("guest", fixtures.On(pools.Placement), fixtures.WithMemory(c.Memory))
	if c.Guest == "cpu model" {
		machine.Spec.Template.Spec.Domain.CPU = &virtv1.CPU{Model: "Haswell", Cores: 4}
	}
	machine.Namespace = f.Namespace() // Its networks are there.
	c.ask(machine)
	return machine
}

// nudge touches a pod now and then, so that Karpenter's rounds come sooner than every ten seconds.
func nudge(ctx context.Context, pod *corev1.Pod) {
	for ticks := time.Tick(2 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"shakedown.test/nudge":"%d"}}}`, now.Unix())
			_ = f.Client().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
		}
	}
}

// getsNode reports whether a launcher gets a node, without asking the classifier. It does not when Karpenter has
// rejected it in three rounds, or when the node that was launched for it gets no devices.
func (c configuration) getsNode(ctx context.Context, launcher *corev1.Pod) bool {
	const rounds = 3
	nudging, stop := context.WithCancel(ctx)
	defer stop()
	go nudge(nudging, launcher)
	joined := func() bool {
		return slices.ContainsFunc(nodepool.Nodes(ctx, f), func(node *corev1.Node) bool {
			return kube.NodeReady(node) && node.Labels[karpv1.NodeInitializedLabelKey] == ""
		})
	}
	bound := func() bool {
		c.runPlugin(ctx)
		return f.State.Recorder.HasReached(launcher.UID, session.StateBound)
	}
	nominated := func() bool { return f.State.Recorder.HasReached(launcher.UID, session.StateNominated) }
	f.WaitUntil(ctx, target.BudgetNewNode, "pod "+launcher.Name+" to be placed or refused", func() bool {
		return bound() || joined() || (f.Session.Rounds.Rejections(launcher) >= rounds && !nominated())
	})
	// It gets twice the budget. Running out of time is one of the two answers.
	if joined() && !f.Until(ctx, target.BudgetDevices, bound) {
		f.Until(ctx, target.BudgetDevices, bound)
	}
	return bound() || (!joined() && nominated())
}

// expectAlike allows for KubeVirt's rounding of page tables to kilobytes.
func expectAlike(predicted, actual *corev1.Pod) {
	GinkgoHelper()
	Expect(predicted.Spec.NodeSelector).To(Equal(actual.Spec.NodeSelector))
	Expect(predicted.Spec.ResourceClaims).To(Equal(actual.Spec.ResourceClaims))
	got, want := kube.Requests(predicted), kube.Requests(actual)
	for name := range lo.Assign(got, want) {
		Expect(got.Name(name, "").AsApproximateFloat64()).To(BeNumerically("~", want.Name(name, "").AsApproximateFloat64(),
			lo.Ternary(name == corev1.ResourceMemory, 1000, 1e-6)), string(name))
	}
}

// compareMigration holds the prediction for a running VM's target against a migration.
func (c configuration) compareMigration(ctx context.Context, vmi *virtv1.VirtualMachineInstance) {
	GinkgoHelper()
	predicted := preflight.PredictMigration(f.Snapshot(ctx), vmi)
	Expect(predicted.Cause).NotTo(Equal(finding.Unknown))
	vm.Migrate(ctx, f, vmi)
	var pod *corev1.Pod
	f.WaitUntil(ctx, target.BudgetController, "the target pod", func() bool {
		pod = vm.OtherPod(ctx, f, vmi)
		return pod != nil
	})
	expectAlike(predicted.Launcher, pod)
	Expect(c.getsNode(ctx, pod)).To(Equal(predicted.Cause == ""), "predicted for the target: %q", predicted.Cause)
	if predicted.Cause == "" {
		vm.WaitMigratedWithin(ctx, f, vmi, target.BudgetNewNode)
	}
	AddReportEntry("migration", cmp.Or(string(predicted.Cause), "migrates"), ReportEntryVisibilityNever)
}

var _ = Describe("predictions:", Label("scheduling", "conformance"), func() {
	for i := range *count {
		c := draw(rand.New(rand.NewPCG(*seed, uint64(i))), needOf(i))
		It(fmt.Sprintf("Preflight agrees with the controllers on %+v [configuration-%d]", c, i),
			Changes(target.AllOverlays, target.KubeVirtSettings), func(ctx SpecContext) {
				guest := c.vm(c.build(ctx))
				predicted := preflight.Predict(f.Snapshot(ctx), guest.DeepCopy())
				launcher := vm.Launcher(ctx, f, vm.Start(ctx, f, guest))
				expectAlike(predicted.Launcher, launcher)
				Expect(predicted.Cause).NotTo(Equal(finding.Unknown))
				Expect(c.getsNode(ctx, launcher)).To(Equal(predicted.Cause == ""), "predicted: %q", predicted.Cause)
				outcome := cmp.Or(string(predicted.Cause), lo.Ternary(needs[c.Need].lacksDriver, "gets a node", "runs"))
				if AddReportEntry("outcome", outcome, ReportEntryVisibilityNever); c.Need != "" {
					AddReportEntry("need", c.Need+": "+outcome, ReportEntryVisibilityNever)
				}
				if outcome != "runs" {
					return
				}
				vmi := vm.WaitRunning(ctx, f, guest)
				if c.Migration != "" && kube.VMIHas(vmi, virtv1.VirtualMachineInstanceIsMigratable) {
					c.compareMigration(ctx, vmi)
				}
			})
	}
})

var _ = ReportAfterSuite("a third of the configurations run, and a third stall", func(report Report) {
	ran := tally(report, "outcome")["runs"]
	tally(report, "migration")
	tally(report, "need")
	Expect(min(ran, *count-ran)).To(BeNumerically(">=", (*count+2)/3))
})

// entries lists those of one name. Only a pass counts, so it fails on any other end.
func entries(report Report, name string) (all []string) {
	for _, spec := range report.SpecReports {
		if lo.Some(spec.Labels(), append(Needs(Workload), session.AreaSoak)) {
			continue // The runner brings these along, and does not select them.
		}
		Expect(spec.State.String()).To(Equal("passed"), spec.FullText())
		for _, entry := range spec.ReportEntries {
			if entry.Name == name {
				all = append(all, entry.StringRepresentation())
			}
		}
	}
	return all
}

// tally counts and prints them.
func tally(report Report, name string) map[string]int {
	table := lo.CountValues(entries(report, name))
	for _, row := range slices.Sorted(maps.Keys(table)) {
		fmt.Printf("%3d  %s\n", table[row], row)
	}
	return table
}

func TestDifferential(t *testing.T) {
	runner.Test(t, runner.Options{Target: "sandbox", KubeVirt: *virt, ReportDir: "../../_artifacts/differential"})
}
