package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"golang.org/x/mod/semver"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/kube"
)

// FirstWithOverlays is the version that introduced NodeOverlay.
const FirstWithOverlays = "v1.7.0"

// FirstWithNesting is the version that introduced an EC2NodeClass's cpuOptions.
const FirstWithNesting = "v1.13.0"

// Controller is Karpenter itself.
type Controller struct {
	// Object is its Deployment or else one of its pods. It is nil when the evidence has neither.
	Object    evidence.Object
	Container corev1.Container
	// Version is empty when neither the image nor the labels say it.
	Version string
}

// FindController looks for Karpenter in a snapshot.
func FindController(s *evidence.Snapshot) Controller {
	for _, deployment := range s.Deployments {
		if kube.IsKarpenter(deployment.Labels) || kube.IsKarpenter(deployment.Spec.Template.Labels) ||
			deployment.Name == "karpenter" {
			return newController(deployment, deployment.Spec.Template.Spec)
		}
	}
	for _, pod := range s.Pods {
		if kube.IsKarpenter(pod.Labels) {
			return newController(pod, pod.Spec)
		}
	}
	return Controller{}
}

func newController(object evidence.Object, pod corev1.PodSpec) Controller {
	if len(pod.Containers) == 0 {
		return Controller{}
	}
	c := Controller{Object: object}
	c.Container = pod.Containers[max(0,
		slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "controller" }))]
	c.Version = cmp.Or(kube.ImageVersion(c.Container.Image),
		kube.ParseVersion(object.GetLabels()["app.kubernetes.io/version"]))
	return c
}

// MayNest is false of a version that is known not to offer nested virtualization.
func (c Controller) MayNest() bool {
	return c.Version == "" || semver.Compare(c.Version, FirstWithNesting) >= 0
}

// Setting is the value of an environment variable. Of two with one name, the kubelet takes the last.
func (c Controller) Setting(name string) (value string, known bool) {
	variable := kube.Variable(name, c.Container)
	return variable.Value, variable.ValueFrom == nil && (variable.Name != "" || c.Object != nil)
}

// SettingList splits a setting at its commas.
func (c Controller) SettingList(name string) []string {
	value, _ := c.Setting(name)
	return splitList(value)
}

// Ignores reports whether one of the fork's settings covers a resource or a label key.
func (c Controller) Ignores(setting, name string) bool {
	value, _ := c.Setting(setting)
	return ForkCovers(value, name)
}

// ForkCovers reports whether a name is in a list of the fork's, whose entries may end in a star.
func ForkCovers(list, name string) bool {
	return slices.ContainsFunc(splitList(list), func(pattern string) bool {
		prefix, wildcard := strings.CutSuffix(pattern, "*")
		return pattern == name || (wildcard && strings.HasPrefix(name, prefix))
	})
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

// Namespace is where Karpenter runs, or empty.
func (c Controller) Namespace() string {
	if c.Object == nil {
		return ""
	}
	return c.Object.GetNamespace()
}

// ReplicaCapacity is how many of Karpenter's replicas the static nodes can hold under the rules of a pod.
type ReplicaCapacity struct {
	Count int
	// Nodes counts the static nodes that would take a replica, and Zones lists theirs.
	Nodes int
	Zones []string
	// Closed lists the zones that count for the spread though none of their static nodes would take one.
	Closed []string
}

// ReplicaCapacityOf does not count room, which changes by the minute.
func ReplicaCapacityOf(spec *corev1.PodSpec, nodes []*corev1.Node) (room ReplicaCapacity) {
	const plenty = 1000
	perNode, skew, countsTainted := plenty, plenty, true
	if WantsOwnNode(spec) {
		perNode = 1
	}
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.TopologyKey == corev1.LabelTopologyZone && spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			skew, countsTainted = int(spread.MaxSkew), lo.FromPtr(spread.NodeTaintsPolicy) != corev1.NodeInclusionPolicyHonor
		}
	}
	byZone, wanted := map[string]int{}, nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	for _, node := range nodes {
		if suits, _ := wanted.Match(node); !suits {
			continue
		}
		// Taints that come and go with a node's health say nothing about the design.
		_, barred := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, spec.Tolerations,
			func(taint *corev1.Taint) bool {
				return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.")
			}, true)
		if zone := node.Labels[corev1.LabelTopologyZone]; !barred {
			room.Nodes, byZone[zone] = room.Nodes+1, byZone[zone]+perNode
		} else if countsTainted && skew < plenty {
			byZone[zone] += 0
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		room.Count += min(byZone[zone], slices.Min(lo.Values(byZone))+skew)
		if byZone[zone] == 0 {
			room.Closed = append(room.Closed, zone)
		} else {
			room.Zones = append(room.Zones, zone)
		}
	}
	return room
}

// WantsOwnNode reports whether a pod must keep off the nodes of some others, which are taken to be its siblings.
func WantsOwnNode(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(
		lo.FromPtr(lo.FromPtr(spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution,
		func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == corev1.LabelHostname })
}
