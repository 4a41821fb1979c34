package cause

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/kube"
)

// How messages name things.
var (
	poolPattern = regexp.MustCompile(
		`(?:NodePool=|"(?:NodePool|nodepool|provisioner)": ?(?:\{"name": ?)?"|(?i:nodepool|provisioner) ")([a-z0-9.-]+)`)
	classPattern    = regexp.MustCompile(`(?i:nodeclass)(?:=|/|": ?(?:\{"name": ?)?"| ")([a-z0-9.-]+)`)
	nodePattern     = regexp.MustCompile(`\b(ip-[\d-]+(?:\.[a-z0-9-]+)?\.(?:compute|ec2)\.internal)`)
	hostPattern     = regexp.MustCompile(`(?m)(?:^Node: +|\s\skubelet, |\d[smhd]\)? kubelet, )([a-z0-9][a-z0-9.-]*)`)
	instancePattern = regexp.MustCompile(`\b(i-[0-9a-f]{17})\b`)
	subnetPattern   = regexp.MustCompile(`\b(subnet-[0-9a-f]{8,17})\b`)
	clusterPattern  = regexp.MustCompile(`(?:kubernetes\.io/cluster/|:cluster/)([\w-]+)`)
	vmPattern       = regexp.MustCompile(
		`(?i)(/subscriptions/[\w-]+/resourceGroups/[\w.()-]+/providers/Microsoft\.Compute/virtualMachines/[\w.-]*\w)`)
	groupPattern = regexp.MustCompile(`(?i)/resourceGroups/([\w.()-]+)/providers/Microsoft\.Compute/`)
)

// onlyMatch is empty where a text names several, since a remedy for the wrong one is worse than a placeholder.
func onlyMatch(pattern *regexp.Regexp, quoted string) (name string) {
	for _, match := range pattern.FindAllStringSubmatch(quoted, -1) {
		if name != "" && name != match[1] {
			return ""
		}
		name = match[1]
	}
	return name
}

func first[Item any](items []*Item, wanted func(*Item) bool) *Item {
	return lo.FindOrElse(items, nil, wanted)
}

func named[O evidence.Object](objects []O, name string) O {
	found, _ := lo.Find(objects, func(object O) bool { return object.GetName() == name })
	return found
}

// citedOf is the one of some objects that a finding names first, or nil. Its summary is about that one.
func citedOf[O evidence.Object](f *finding.Finding, objects []O) O {
	cited := lo.Filter(objects, func(object O, _ int) bool { return concerns(f, object) })
	return lo.MinBy(cited, func(a, b O) bool { return firstCitation(f, a) < firstCitation(f, b) })
}

// namesOf follows a finding from its workload to the node, claim, pool and class. Where the objects end, it goes by
// what was said, and then by whatever the cluster has only one of.
func namesOf(c *Cluster, f *finding.Finding, quoted string) Names {
	names := Names{Namespace: f.Subject.Namespace}
	// A paste about one machine names it apart from its trouble.
	onlyMachine := func(pattern *regexp.Regexp) string {
		if pattern.MatchString(quoted) || !c.Empty() {
			return onlyMatch(pattern, quoted)
		}
		return onlyMatch(pattern, strings.Join(c.Messages.Machines, "\n"))
	}
	pod := podOf(c, f)
	if pod != nil {
		names.Namespace, names.Pod, names.Node = pod.Namespace, pod.Name, pod.Spec.NodeName
	} else if f.Subject.Kind == "Pod" {
		names.Pod = f.Subject.Name
	}
	claim := citedOf(f, c.NodeClaims)
	if claim != nil {
		names.Node = cmp.Or(claim.Status.NodeName, names.Node)
	}
	node := cmp.Or(citedOf(f, c.Nodes), c.NodeNamed[names.Node], &corev1.Node{})
	names.Node = cmp.Or(node.Name, names.Node, onlyMatch(nodePattern, quoted), onlyMachine(hostPattern))
	claim = cmp.Or(claim, first(c.NodeClaims, func(claim *karpv1.NodeClaim) bool {
		return names.Node != "" && claim.Status.NodeName == names.Node
	}), &karpv1.NodeClaim{})

	providerID := cmp.Or(claim.Status.ProviderID, node.Spec.ProviderID)
	names.NodeClaim, names.Instance = claim.Name, cmp.Or(kube.InstanceID(providerID), onlyMachine(instancePattern))
	names.AzureVM = cmp.Or(azureVM(providerID), onlyMachine(vmPattern))
	names.ResourceGroup = onlyMatch(groupPattern, strings.ToLower(machinesOf(c)+quoted+"\n"+names.AzureVM))
	names.Pool = cmp.Or(poolName(claim), poolName(node), poolOf(c, f, pod, quoted))

	class := classOf(c, f, claim, names.Pool, quoted)
	names.NodeClass, names.InstanceProfile = class.Name, cmp.Or(class.Status.InstanceProfile, class.Spec.InstanceProfile)
	if names.Subnet = onlyMatch(subnetPattern, quoted); names.Subnet == "" && len(class.Status.Subnets) == 1 {
		names.Subnet = class.Status.Subnets[0].ID
	}
	if instance, known := c.instances[names.Instance]; known {
		names.Subnet = instance.Subnet
	}
	names.Cluster = cmp.Or(clusterName(c, class), onlyMatch(clusterPattern, quoted))
	if limit := c.Planner.Controller.Container.Resources.Limits.Memory(); !limit.IsZero() {
		names.KarpenterMemory = resource.NewQuantity(2*limit.Value(), resource.BinarySI).String()
	}
	if name := lookUp(f.Cause).Name; name != nil {
		name(c, &names, cmp.Or(pod, &corev1.Pod{}), quoted)
	}
	return names
}

// concerns reports whether an object is a finding's subject, or is cited by it.
func concerns(f *finding.Finding, object evidence.Object) bool {
	return firstCitation(f, object) >= 0
}

// firstCitation is 0 for a finding's subject, counts on through its evidence, and is -1 for any other object.
func firstCitation(f *finding.Finding, object evidence.Object) int {
	name := object.GetName()
	if name == f.Subject.Name && evidence.SubjectOf(object) == f.Subject {
		return 0
	}
	for i, e := range f.Evidence {
		if strings.HasSuffix(e.Object, name) && e.Object == evidence.SubjectOf(object).String() {
			return i + 1
		}
	}
	return -1
}

// podOf is the pod that the finding is about. Of a VM's pods that is the one which waits, if any does.
func podOf(c *Cluster, f *finding.Finding) (found *corev1.Pod) {
	name := health.Named(f.Subject.Namespace, f.Subject.Name)
	if f.Subject.Kind == "Pod" {
		return c.PodNamed[name]
	} else if f.Subject.Kind != "VirtualMachine" && f.Subject.Kind != "VirtualMachineInstance" {
		return nil
	}
	for _, pod := range c.launchers[name] {
		if found == nil || kube.PodFinished(found) || pod.Status.Phase == corev1.PodPending {
			found = pod
		}
	}
	return found
}

func poolOf(c *Cluster, f *finding.Finding, pod *corev1.Pod, quoted string) string {
	if f.Subject.Kind == "NodePool" {
		return f.Subject.Name
	}
	if cited := citedOf(f, c.NodePools); cited != nil {
		return cited.Name
	}
	if name := onlyMatch(poolPattern, quoted); name != "" {
		return name
	}
	if pod != nil && pod.Spec.NodeName == "" {
		if pool := c.Planner.Plan(pod).Pool; pool != nil {
			return pool.Name
		}
	}
	if len(c.NodePools) == 1 {
		return c.NodePools[0].Name
	}
	return ""
}

// classOf has only a name if the class is not in the evidence, and none if even that is not.
func classOf(c *Cluster, f *finding.Finding, claim *karpv1.NodeClaim, pool, quoted string) *evidence.NodeClass {
	if cited := citedOf(f, c.NodeClasses); cited != nil {
		return cited
	}
	reference, unseen := claim.Spec.NodeClassRef, &evidence.NodeClass{}
	if own := named(c.NodePools, pool); own != nil {
		reference = cmp.Or(reference, own.Spec.Template.Spec.NodeClassRef)
	}
	if unseen.Name = onlyMatch(classPattern, quoted); reference != nil {
		unseen.Name = cmp.Or(unseen.Name, reference.Name)
	}
	return cmp.Or(first(c.NodeClasses, func(class *evidence.NodeClass) bool {
		return class.Name == unseen.Name || (unseen.Name == "" && len(c.NodeClasses) == 1)
	}), unseen)
}

// clusterPattern falls back on the tag by which Karpenter's guide has it find the cluster's subnets.
func clusterName(c *Cluster, class *evidence.NodeClass) string {
	name, _ := c.Planner.Controller.Setting("CLUSTER_NAME")
	for _, term := range class.Spec.SubnetTerms {
		name = cmp.Or(name, term.Tags["karpenter.sh/discovery"])
	}
	return name
}

// What only one cloud has in its ids, labels, kinds and errors.
var (
	awsWords = []string{
		"aws://", "arn:aws", "k8s.aws", "amazonaws.com", ".aws.com", ".compute.internal", "nodeadm",
		"InsufficientInstanceCapacity", "UnfulfillableCapacity", "UnauthorizedOperation", "VcpuLimitExceeded",
		"MaxSpotInstanceCountExceeded", "InsufficientFreeAddressesInSubnet",
	}
	azureWords = []string{
		"azure://", ".azure.com", "microsoftonline", "aka.ms/", "Microsoft.Compute", "Microsoft.Network", "SubnetIsFull",
		"AllocationFailed", "SkuNotAvailable", "AuthorizationFailed", "exceeding approved",
	}
	awsName   = regexp.MustCompile(`\b(?:(?i:ec2)|(?:i|subnet|ami)-[0-9a-f]{8})`)
	azureName = regexp.MustCompile(`\b(?:(?i:aksnodeclass)|aks-|Standard_[A-Z]+\d)`)

	awsRegion = regexp.MustCompile(`(?:^|[^a-z-])((?:us|eu|ap|ca|sa|me|af|il|mx|cn)(?:-gov)?-[a-z]{4,9}-\d)[a-z]?\b`)
)

// A place has no cloud if its text has the signs of neither, or of both.
type place struct{ cloud, region string }

func placeIn(quoted string) place {
	found := place{region: onlyMatch(awsRegion, quoted)}
	isAWS := containsAny(quoted, awsWords) || awsName.MatchString(quoted)
	if isAWS != (containsAny(quoted, azureWords) || azureName.MatchString(quoted)) {
		found.cloud = lo.Ternary(isAWS, onAWS, onAzure)
	}
	return found
}

// machinesOf is what the objects say of where the nodes run, as text.
func machinesOf(c *Cluster) string {
	const enough = 20
	var words []string
	for _, node := range lo.Take(c.Nodes, enough) {
		words = append(words, node.Spec.ProviderID, node.Labels[corev1.LabelTopologyRegion])
	}
	for _, claim := range lo.Take(c.NodeClaims, enough) {
		words = append(words, claim.Status.ProviderID)
	}
	for _, pool := range c.NodePools {
		if class := pool.Spec.Template.Spec.NodeClassRef; class != nil && class.Kind != lo.LastOrEmpty(words) {
			words = append(words, class.Kind)
		}
	}
	for _, class := range c.NodeClasses {
		words = append(words, class.Kind)
		for _, subnet := range class.Status.Subnets {
			words = append(words, subnet.Zone)
		}
	}
	for _, subnet := range c.Cloud.Subnets {
		words = append(words, subnet.Zone)
	}
	if !c.Cloud.Empty() {
		words = append(words, "aws://")
	}
	region, _ := c.Planner.Controller.Setting("AWS_REGION")
	return strings.Join(append(words, region), "\n")
}

// azureVM is the resource id in a provider id, or empty.
func azureVM(providerID string) string {
	id, found := strings.CutPrefix(providerID, "azure://")
	return lo.Ternary(found, id, "")
}
