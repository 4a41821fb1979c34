package kubeovn

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
)

const finalizer = "kubeovn.io/kube-ovn-controller"

const gcInterval, inspectionInterval = 6 * time.Minute, 20 * time.Second

// A controller is one life of kube-ovn-controller. One goroutine does all its work.
type controller struct {
	*Network
	ctx     context.Context
	stop    context.CancelFunc
	log     logger
	defects []string
	ipam    *allocator
	queue   workqueue.TypedRateLimitingInterface[task]
	// suspects are the ports that the last collection of garbage found without an owner.
	suspects    map[string]bool
	counted     ovn.SubnetSpec
	countedSize float64
	mostRecords atomic.Int64
}

type task struct {
	kind taskKind
	key  types.NamespacedName
}

type taskKind string

const (
	podChanged       taskKind = "add/update pod"
	ownerEnded       taskKind = "delete pod"
	ipChanged        taskKind = "update ip"
	subnetChanged    taskKind = "update status of subnet"
	switchDue        taskKind = "add/update subnet"
	namespaceChanged taskKind = "add namespace"
	garbage          taskKind = "gc"
	inspection       taskKind = "inspection"
)

func newController(n *Network, log logger, defects []string) *controller {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[task](5*time.Millisecond, 1000*time.Second)
	c := &controller{
		Network: n, log: log, defects: defects, ipam: newAllocator(log, slices.Contains(defects, ChangedAddressLeaks)),
		queue: workqueue.NewTypedRateLimitingQueue(backOff),
	}
	c.ctx, c.stop = context.WithCancel(n.ctx)
	context.AfterFunc(c.ctx, c.queue.ShutDown)
	return c
}

// observe wakes a pod at any change of its own, but not when the address that it waits for is freed.
func (c *controller) observe(object client.Object, deleted bool) {
	key := client.ObjectKeyFromObject(object)
	switch o := object.(type) {
	case *corev1.Pod:
		switch {
		case o.Spec.HostNetwork:
		case deleted || kube.PodFinished(o):
			c.queue.Forget(task{podChanged, key})
			c.queue.Add(task{ownerEnded, ownerOf(o)})
		case o.DeletionTimestamp != nil:
			c.queue.AddAfter(task{ownerEnded, ownerOf(o)}, time.Until(o.DeletionTimestamp.Time))
		case !complete(o):
			c.queue.Add(task{podChanged, key})
		}
	case *virtv1.VirtualMachine:
		if deleted && !slices.Contains(c.defects, StoppedVMLingers) {
			c.queue.Add(task{ownerEnded, key})
		}
	case *ovn.IP:
		if !deleted && (o.DeletionTimestamp != nil || o.Labels[ovn.LabelReserved] == "") {
			c.queue.Add(task{ipChanged, key})
		}
		// Many changes of records make one change of the subnet's status, and more as the count gets dearer.
		delay := max(200*time.Millisecond, time.Duration(c.mostRecords.Load())*time.Millisecond/2)
		c.queue.AddAfter(task{subnetChanged, types.NamespacedName{Name: o.Spec.Subnet}}, delay)
	case *ovn.Subnet:
		c.queue.Add(task{subnetChanged, key})
	case *corev1.Namespace:
		if len(ovn.SubnetsOf(o)) == 0 {
			c.queue.Add(task{namespaceChanged, key})
		}
	}
}

func (c *controller) run() {
	c.leading.Lock()
	defer c.leading.Unlock()
	rebuilt := func(context.Context) (bool, error) { return c.rebuild() == nil, nil }
	if wait.PollUntilContextCancel(c.ctx, time.Second, true, rebuilt) != nil {
		return
	}
	c.queue.Add(task{kind: garbage})
	c.queue.Add(task{kind: inspection})
	for c.ctx.Err() == nil {
		c.work()
	}
}

func (c *controller) work() {
	t, shutDown := c.queue.Get()
	if shutDown {
		return
	}
	defer c.queue.Done(t)
	var err error
	switch t.kind {
	case podChanged:
		err = c.syncPod(t.key)
	case ownerEnded:
		err = c.releaseUnlessKept(t.key)
	case ipChanged:
		err = c.syncIP(t.key.Name)
	case subnetChanged:
		err = c.syncSubnet(t.key.Name)
	case switchDue:
		err = c.makeSwitch(t.key.Name)
	case namespaceChanged:
		err = c.syncNamespace(t.key.Name)
	case inspection:
		defer c.queue.AddAfter(t, inspectionInterval)
		err = c.inspectPods()
	case garbage:
		defer c.queue.AddAfter(t, gcInterval)
		err = c.collectGarbage()
	}
	if err == nil {
		c.queue.Forget(t)
		return
	}
	c.log.errorf("controller.go:1345", `"Unhandled Error" err=%q logger="UnhandledError"`,
		fmt.Sprintf("error syncing %s %q: %v, requeuing", t.kind, strings.TrimPrefix(t.key.String(), "/"), err))
	c.queue.AddRateLimited(t)
}

// rebuild restores the memory from VMs' records and live pods, and then deletes the records whose owner has gone.
// That check is made at no other time.
func (c *controller) rebuild() error {
	var records ovn.IPList
	var pods corev1.PodList
	subnets, err := c.subnets()
	if err := errors.Join(
		err, c.uncached.List(c.ctx, &records), c.uncached.List(c.ctx, &pods), c.wakeNamespaces(""),
	); err != nil {
		return err
	}
	restore := func(ip *ovn.IP) {
		address, err := netip.ParseAddr(ip.Spec.Address)
		if subnet, ok := lo.Find(subnets, func(s *ovn.Subnet) bool { return s.Name == ip.Spec.Subnet }); err == nil && ok {
			_, _ = c.ipam.static(subnet, ip.Holder().String(), ip.Name, address, ip.Spec.MAC) // A conflict is only logged.
		}
	}
	for _, record := range kube.Pointers(records.Items) {
		if record.DeletionTimestamp == nil && record.Spec.PodType != "" {
			restore(record)
		}
		c.observe(record, false)
	}
	for _, pod := range kube.Pointers(pods.Items) {
		for _, provider := range networksOf(pod) {
			if alive(pod) && marked(pod, provider, ovn.Allocated) {
				restore(recordOf(pod, provider))
			}
		}
		c.observe(pod, false)
	}
	for _, subnet := range subnets {
		c.observe(subnet, false)
	}
	for _, record := range kube.Pointers(records.Items) {
		_, missing := c.subnet(record.Spec.Subnet)
		if missing == nil && c.exists(record.Holder()) {
			continue
		}
		if c.log.infof("gc.go:371", "gc ip %s", record.Name); missing == nil {
			err = errors.Join(err, c.release(record.Name))
		} else {
			err = errors.Join(err, client.IgnoreNotFound(c.client.Delete(c.ctx, record)))
		}
	}
	return err
}

// collectGarbage removes a port on the second pass that finds it without an owner.
// It sees no record or memory that has no port.
func (c *controller) collectGarbage() (err error) {
	suspects := map[string]bool{}
	for name, p := range c.ports {
		record := &ovn.IP{}
		switch {
		case c.exists(p.owner):
		case !c.suspects[name]:
			suspects[name] = true
		case c.client.Get(c.ctx, client.ObjectKey{Name: name}, record) == nil && record.Labels[ovn.LabelReserved] == "true":
			c.log.infof("gc.go:532", "gc skip reserved ip %s", name)
			delete(c.ports, name)
		default:
			c.log.infof("gc.go:493", "gc logical switch port %s with uuid %s", name, uuid.NewString())
			err = errors.Join(err, c.release(name))
		}
	}
	c.suspects = suspects
	return err
}
