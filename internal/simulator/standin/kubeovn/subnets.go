package kubeovn

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
)

// switchDelay is how long kube-ovn sleeps between a new subnet's counts and its switch.
const switchDelay = time.Second

func (c *controller) subnets() ([]*ovn.Subnet, error) {
	var list ovn.SubnetList
	err := c.client.List(c.ctx, &list, client.UnsafeDisableDeepCopy)
	subnets := kube.Pointers(list.Items)
	slices.SortFunc(subnets, func(a, b *ovn.Subnet) int { return cmp.Compare(a.Name, b.Name) })
	return subnets, err
}

func (c *controller) subnet(name string) (*ovn.Subnet, error) {
	subnet := &ovn.Subnet{}
	err := c.client.Get(c.ctx, client.ObjectKey{Name: name}, subnet)
	if apierrors.IsNotFound(err) {
		err = apierrors.NewNotFound(ovn.GroupVersion.WithResource("subnet").GroupResource(), name)
		c.log.errorf("pod.go:1533", "failed to get subnet %s: %v", name, err)
	}
	return lo.Ternary(err == nil, subnet, nil), err
}

// syncSubnet counts records, not memory, and none in excludeIps. A deleted subnet waits only for those that it counts.
func (c *controller) syncSubnet(name string) error {
	subnet, records := &ovn.Subnet{}, &ovn.IPList{}
	if err := c.client.Get(c.ctx, client.ObjectKey{Name: name}, subnet); apierrors.IsNotFound(err) {
		c.dropSwitch(name)
		return c.wakeNamespaces(name)
	} else if err != nil {
		return err
	}
	err := c.client.List(c.ctx, records, client.MatchingLabels{ovn.LabelSubnet: name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	c.mostRecords.Store(max(c.mostRecords.Load(), int64(len(records.Items))))
	using := 0.0
	for _, record := range kube.Pointers(records.Items) {
		if address, err := netip.ParseAddr(record.Spec.V4Address); err == nil && !subnet.Excludes(address) {
			using++
		}
	}
	before := subnet.DeepCopy()
	switch {
	case subnet.DeletionTimestamp != nil && using == 0:
		c.dropSwitch(name)
		subnet.Finalizers = nil
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		return kube.IgnoreOutdated(c.client.Patch(c.ctx, subnet, patch))
	case subnet.DeletionTimestamp == nil && len(subnet.Finalizers) == 0:
		subnet.Finalizers = []string{finalizer}
		return client.IgnoreNotFound(c.client.Patch(c.ctx, subnet, client.MergeFrom(before)))
	case subnet.Ready():
		err = c.wakeNamespaces(name, subnet.Spec.Namespaces...)
	default:
		c.queue.AddAfter(task{switchDue, client.ObjectKeyFromObject(subnet)}, switchDelay)
	}
	subnet.Status.V4Available, subnet.Status.V4Using = new(max(0, c.poolSize(subnet)-using)), using
	if err != nil || equality.Semantic.DeepEqual(subnet.Status, before.Status) {
		return err
	}
	return client.IgnoreNotFound(c.client.Status().Patch(c.ctx, subnet, client.MergeFrom(before)))
}

func (c *controller) makeSwitch(name string) error {
	subnet := &ovn.Subnet{}
	if err := c.client.Get(c.ctx, client.ObjectKey{Name: name}, subnet); err != nil || subnet.Ready() {
		return client.IgnoreNotFound(err)
	}
	before := subnet.DeepCopy()
	subnet.Status.Conditions = lo.Map([]string{"Validated", "Ready"}, func(kind string, _ int) ovn.Condition {
		return ovn.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: "ResetLogicalSwitchAclSuccess"}
	})
	return client.IgnoreNotFound(c.client.Status().Patch(c.ctx, subnet, client.MergeFrom(before)))
}

// dropSwitch leaves the records of its ports behind, and nothing that would lead to them.
func (c *controller) dropSwitch(name string) {
	c.ipam.forgetSubnet(name)
	maps.DeleteFunc(c.ports, func(_ string, p port) bool { return p.subnet == name })
}

// wakeNamespaces queues those that have no subnet yet, and those that have gained or lost this one.
func (c *controller) wakeNamespaces(subnet string, bound ...string) error {
	var namespaces corev1.NamespaceList
	err := c.client.List(c.ctx, &namespaces, client.UnsafeDisableDeepCopy)
	for _, namespace := range kube.Pointers(namespaces.Items) {
		noted := ovn.SubnetsOf(namespace)
		if len(noted) == 0 || slices.Contains(noted, subnet) != slices.Contains(bound, namespace.Name) {
			c.queue.Add(task{namespaceChanged, client.ObjectKeyFromObject(namespace)})
		}
	}
	return err
}

// syncNamespace notes the subnets that list a namespace, or else the default one.
func (c *controller) syncNamespace(name string) error {
	namespace := &corev1.Namespace{}
	subnets, err := c.subnets()
	if err := cmp.Or(err, c.client.Get(c.ctx, client.ObjectKey{Name: name}, namespace)); err != nil {
		return client.IgnoreNotFound(err)
	}
	names := lo.Map(ovn.Default.Candidates(subnets, name, nil), func(s *ovn.Subnet, _ int) string { return s.Name })
	if slices.Equal(names, ovn.SubnetsOf(namespace)) {
		return nil
	}
	before := namespace.DeepCopy()
	metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, ovn.Default.Key(ovn.Switch), strings.Join(names, ","))
	return client.IgnoreNotFound(c.client.Patch(c.ctx, namespace, client.MergeFrom(before)))
}

// poolSize remembers its last count, since that of the default subnet takes long and is wanted often.
func (c *controller) poolSize(subnet *ovn.Subnet) float64 {
	if !subnet.Spec.Default || !equality.Semantic.DeepEqual(c.counted, subnet.Spec) {
		size := 0.0
		for range subnet.Pool {
			size++
		}
		if !subnet.Spec.Default {
			return size
		}
		c.counted, c.countedSize = subnet.Spec, size
	}
	return c.countedSize
}
