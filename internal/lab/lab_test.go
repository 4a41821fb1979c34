package lab_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/lab"
	"github.com/shakedown/shakedown/internal/text"
)

const switchKey, addressKey = "ovn.kubernetes.io/logical_switch", "ovn.kubernetes.io/ip_address"

func read(t *testing.T, manifests ...string) (*lab.Lab, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "My Lab.yaml")
	NewWithT(t).Expect(os.WriteFile(path, []byte(strings.Join(manifests, "\n---\n")), 0o600)).To(Succeed())
	return lab.Read(lab.Source{Path: path})
}

// vm takes the inside of its template's annotations, and more of the template's spec.
func vm(name, annotations, spec string) string {
	return "{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: " + name + "}, " +
		"spec: {runStrategy: Always, template: {metadata: {annotations: {" + annotations + "}}, " +
		"spec: {domain: {memory: {guest: 1Gi}, devices: {}}, " + spec + "}}}}"
}

func subnet(name, spec string) string {
	return "{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

func site(number int) lab.Site {
	return lab.Site{
		Namespace: "copy", Number: number, Pools: map[string]string{"metal": "run-metal"},
		Placement: fixtures.Placement{Selector: map[string]string{"run": "1"}}.Tolerating(corev1.Toleration{Key: "run"}),
		Zones: lab.Zones{
			Own: []string{"us-west-2a", "us-west-2b"}, Moved: map[string]string{"eu-west-1c": "us-west-2a"},
		},
		Preferences: []*instancetypev1.VirtualMachineClusterPreference{{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}}},
		Class:       func(lab.Need) lab.Class { return lab.Class{Name: "gp3", StandsIn: true} },
	}
}

func copied(t *testing.T, at lab.Site, manifests ...string) *lab.Lab {
	t.Helper()
	original, err := read(t, manifests...)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	made, err := original.CopyTo(at)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return made
}

func annotation(l *lab.Lab, key string) []string {
	return lo.Map(l.VMs, func(vm *virtv1.VirtualMachine, _ int) string {
		return vm.Spec.Template.ObjectMeta.Annotations[key]
	})
}

// Everything of the original's in that file has the word "original" in its name, or an address in 10.0.0.0/8.
func TestNoCopyNamesAnythingOfTheOriginals(t *testing.T) {
	g := NewWithT(t)
	original, err := lab.Read(lab.Source{Path: "testdata/entangled.yaml"})
	g.Expect(err).NotTo(HaveOccurred())
	made, err := original.CopyTo(site(1))
	g.Expect(err).NotTo(HaveOccurred())
	applied := string(lo.Must(json.Marshal([]any{made.Supplies(), made.VMs, made.Deployments, made.Subnets})))
	g.Expect(applied).NotTo(MatchRegexp(`.{0,80}(original|"10\.|02:00:00).{0,80}`))
	g.Expect(applied).To(ContainSubstring("https://images.example/kept.img"))
	g.Expect(made.Subnets).To(And(HaveLen(3), HaveEach(HaveField("Spec.Private", true))))
	g.Expect(made.Supplies()).To(HaveEach(HaveField("GetNamespace()", BeElementOf("", "copy"))))
	g.Expect(made.Members()).To(HaveExactElements("db", "worker-0", "worker-1", "gateway"))
	g.Expect(lab.ClaimsOf(made.VMs[2])).To(HaveExactElements("root-1"))
	g.Expect(made.Adapted).To(ContainElements(
		ContainSubstring("PersistentVolume original-volume"), ContainSubstring("Service"), ContainSubstring("Claim data"),
		ContainSubstring("Disk clone has the guests' image"), ContainSubstring("ovn.kubernetes.io/eip")))
}

func TestACopyKeepsWhatIsRightAndWrongAboutItsAddresses(t *testing.T) {
	g := NewWithT(t)
	in := func(name, address string) string { return switchKey + ": " + name + ", " + addressKey + ": " + address }
	manifests := []string{
		subnet("small", "cidrBlock: 10.1.2.128/29, gateway: 10.1.2.129, excludeIps: [10.1.2.129..10.1.2.131]"),
		subnet("large", "cidrBlock: 10.8.0.0/16"),
		vm("a", in("small", "10.1.2.130"), ""), vm("twin", in("small", "10.1.2.130"), ""),
		vm("stray", in("small", "10.9.9.9"), ""), vm("b", in("large", "10.8.200.7"), ""),
		vm("c", in("large", `"10.8.3.7,fd00::7"`), ""), vm("d", addressKey+": 10.8.200.7", ""),
	}
	made := copied(t, site(33), manifests...)
	g.Expect(annotation(made, addressKey)).To(HaveExactElements(
		"198.19.8.130", "198.19.8.130", "198.19.15.9", "198.19.9.10", "198.19.9.11", "198.19.9.10"))
	g.Expect(annotation(made, switchKey)).To(HaveExactElements("copy-0", "copy-0", "copy-0", "copy-1", "copy-1", "copy-1"))
	g.Expect(made.Subnets[0].Spec).To(And(HaveField("CIDRBlock", "198.19.8.128/29"), HaveField("Gateway", "198.19.8.129"),
		HaveField("ExcludeIPs", ConsistOf("198.19.8.129..198.19.8.131"))))
	g.Expect(made.Subnets[1].Spec.ExcludeIPs).To(ConsistOf("198.19.9.1..198.19.9.11"))
	g.Expect(annotation(copied(t, site(0), manifests...), addressKey)).To(HaveEach(HavePrefix("198.18.")))
}

func TestACopyAsksForWhatTheOriginalDoesAndToleratesOnlyTheRunBesides(t *testing.T) {
	spec := copied(t, site(0), vm("a", "", "nodeSelector: {karpenter.sh/nodepool: metal, rack: r7, "+
		"topology.kubernetes.io/zone: eu-west-1a, kubernetes.io/hostname: old}")).VMs[0].Spec.Template.Spec
	NewWithT(t).Expect(spec.NodeSelector).To(Equal(map[string]string{
		"karpenter.sh/nodepool": "run-metal", "rack": "r7", "topology.kubernetes.io/zone": "us-west-2b", "run": "1",
	}))
	NewWithT(t).Expect(spec.Tolerations).To(HaveExactElements(HaveField("Key", "run")))
}

func TestOnlyAGuestWithoutItsOwnDiskLosesItsLongGracePeriod(t *testing.T) {
	const bound = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: bound}, spec: {volumeName: pv}}"
	for volume, seconds := range map[string]int{
		"dataVolume: {name: theirs}": 30, "persistentVolumeClaim: {claimName: bound}": 30, "containerDisk: {image: w}": 3600,
	} {
		made := copied(t, site(0), bound,
			vm("a", "", "terminationGracePeriodSeconds: 3600, volumes: [{name: d, "+volume+"}]"))
		NewWithT(t).Expect(*made.VMs[0].Spec.Template.Spec.TerminationGracePeriodSeconds).To(BeEquivalentTo(seconds))
	}
}

func TestWhatIsAbsentGetsNoStandIn(t *testing.T) {
	g, at := NewWithT(t), site(0)
	needy := vm("a", switchKey+": nowhere", "volumes: [{name: d, persistentVolumeClaim: {claimName: lost}}]")
	g.Expect(copied(t, at, needy)).To(And(HaveField("Claims", HaveLen(1)), HaveField("Subnets", HaveLen(1))))
	at.Absent = []lab.Ref{"claim/lost", "subnet/nowhere"}
	made := copied(t, at, needy)
	g.Expect(made).To(And(HaveField("Claims", BeEmpty()), HaveField("Subnets", BeEmpty())))
	g.Expect(annotation(made, switchKey)).To(ConsistOf("copy-absent"))
}

func TestNoPreferenceIsMadeClusterWide(t *testing.T) {
	preferring := func(name string) string {
		return strings.Replace(vm(name, "", ""), "runStrategy", "preference: {name: "+name+"}, runStrategy", 1)
	}
	made := copied(t, site(0), preferring("theirs"), preferring("own"), preferring("windows.11"),
		"{apiVersion: instancetype.kubevirt.io/v1beta1, kind: VirtualMachineClusterPreference, "+
			"metadata: {name: own}, spec: {}}")
	NewWithT(t).Expect(lab.Names(made.Preferences)).To(ConsistOf("cluster.own", "cluster.windows.11"))
	NewWithT(t).Expect(made.VMs).To(HaveExactElements(HaveField("Spec.Preference.Kind", ""),
		HaveField("Spec.Preference.Kind", "VirtualMachinePreference"),
		HaveField("Spec.Preference.Name", "cluster.windows.11")))
}

func TestTheSelectorOfAnInstancetypeMovesToItsVM(t *testing.T) {
	at, theirs := site(0), &instancetypev1.VirtualMachineClusterInstancetype{ObjectMeta: metav1.ObjectMeta{Name: "big"}}
	theirs.Spec.NodeSelector, at.Instancetypes = map[string]string{"rack": "r7"}, append(at.Instancetypes, theirs)
	made := copied(t, at, strings.Replace(vm("a", "", ""), "runStrategy", "instancetype: {name: big}, runStrategy", 1))
	NewWithT(t).Expect(made.VMs[0].Spec.Template.Spec.NodeSelector).To(Equal(map[string]string{"rack": "r7", "run": "1"}))
	NewWithT(t).Expect(made.Instancetypes).To(HaveExactElements(HaveField("Spec.NodeSelector", BeEmpty())))
}

func TestAMistakeInASecretDoesNotQuoteIt(t *testing.T) {
	for _, value := range []string{"*hunter2x", "{{hunter2x}}", "!!int hunter2x", "{~: hunter2x}"} {
		_, err := read(t, vm("a", "", ""), "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  a: "+value)
		NewWithT(t).Expect(err).To(HaveOccurred(), value)
		NewWithT(t).Expect(text.Safe(err.Error())).To(And(ContainSubstring("My Lab.yaml:"), Not(ContainSubstring("hunter"))))
	}
}

func TestALabIsRefusedWithItsReason(t *testing.T) {
	with := func(fields string) string {
		return strings.Replace(vm("a", "", ""), "runStrategy", fields+", runStrategy", 1)
	}
	for reason, manifests := range map[string][]string{
		"has no VM":               {"{apiVersion: v1, kind: Service, metadata: {name: web}}"},
		"My Lab.yaml:3: .*memroy": {vm("b", "", ""), strings.Replace(vm("a", "", ""), "memory", "memroy", 1)},
		"invalid YAML":            {vm("a", "", ""), "a: [b"},
		"apiVersion and a kind":   {vm("a", "", ""), "{kind: VirtualMachine, metadata: {name: b}}"},
		"oc process":              {"{apiVersion: template.openshift.io/v1, kind: Template, metadata: {name: t}}"},
		"inferred from a disk":    {with("preference: {inferFromVolume: root}")},
		"nor KubeVirt's own":      {with("preference: {name: unheard-of}")},
		"not among the workload":  {with("preference: {name: local, kind: VirtualMachinePreference}")},
		"two objects are named a": {vm("a, namespace: x", "", ""), vm("a, namespace: z", "", "")},
		"SR-IOV": {strings.Replace(vm("a", "", "networks: [{name: vf, multus: {networkName: fast}}]"), "devices: {}",
			"devices: {interfaces: [{name: vf, sriov: {}}]}", 1)},
	} {
		l, err := read(t, manifests...)
		if err == nil {
			_, err = l.CopyTo(site(0))
		}
		NewWithT(t).Expect(err).To(MatchError(MatchRegexp(reason)))
	}
}

func TestAChartTakesItsValuesAndItsDigestFollowsThem(t *testing.T) {
	g, chart := NewWithT(t), "../../examples/classroom"
	plain, plainErr := lab.Read(lab.Source{Path: chart})
	withDisk, err := lab.Read(lab.Source{
		Path: chart + "/Chart.yaml", Values: []string{"../../examples/scenarios/disk-values.yaml"},
	})
	g.Expect([]error{plainErr, err}).To(HaveEach(Succeed()))
	g.Expect([]bool{plain.HasDisks(), withDisk.HasDisks()}).To(HaveExactElements(false, true))
	g.Expect(withDisk).To(And(HaveField("Name", "classroom"), HaveField("Digest", Not(Equal(plain.Digest)))))
	g.Expect(lab.Read(lab.Source{Path: "testdata/entangled.yaml", Values: []string{chart + "/values.yaml"}})).Error().
		To(MatchError(ContainSubstring("is no chart")))
}
