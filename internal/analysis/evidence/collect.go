package evidence

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/input"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/text"
)

const (
	selectKarpenter = "app.kubernetes.io/name=karpenter"
	selectOVN       = "app in (" + ovn.Controller + "," + ovn.Daemon + ",ovn-central,ovs)"
	selectKubeVirt  = "kubevirt.io in (virt-operator,virt-api,virt-controller,virt-handler)"
	selectCDI       = "cdi.kubevirt.io in (cdi-operator,cdi-apiserver,cdi-deployment,cdi-uploadproxy)"
	// SelectRevisions picks the copies of instancetypes and preferences.
	SelectRevisions = "instancetype.kubevirt.io/object-kind"

	logLines     = int64(5000)
	logBytes     = int64(8 << 20)
	listPageSize = 500
)

// Collector reads a cluster. It only ever lists and watches objects, and reads logs.
type Collector struct {
	client kubernetes.Interface
	// streams has no timeout, which would end a watch.
	streams rest.Interface
	config  *rest.Config
	host    string
	aws     *sdk.Config
	clock   *serverClock
}

// serverClock notes how far the API server's clock, by which objects are dated, is ahead of ours.
type serverClock struct {
	http.RoundTripper
	ahead atomic.Int64
}

func (c *serverClock) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			// The header has whole seconds.
			c.ahead.Store(int64(time.Until(date).Truncate(5 * time.Second)))
		}
	}
	return response, err
}

// NewCollector makes a collector for a cluster.
func NewCollector(config *rest.Config) (*Collector, error) {
	kube.SilenceClientLogs()
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.WarningHandler = 50, 100, rest.NoWarnings{}
	if config.Timeout == 0 {
		config.Timeout = time.Minute
	}
	limited, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	clock := &serverClock{RoundTripper: limited.Transport}
	limited.Transport = clock
	client, err := kubernetes.NewForConfigAndClient(config, limited)
	streams, streamsErr := kubernetes.NewForConfigAndClient(config, &http.Client{Transport: clock})
	if err := cmp.Or(err, streamsErr); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	return &Collector{
		client: client, streams: streams.CoreV1().RESTClient(), config: config, host: config.Host, clock: clock,
	}, nil
}

// Collect takes a snapshot. What is missing or forbidden becomes a gap, unless that is nearly everything.
func (c *Collector) Collect(ctx context.Context, focus Focus) (*Snapshot, error) {
	s := &Snapshot{Focus: focus}
	if err := c.collectKinds(ctx, s, "list", func(from source) error {
		_, err := c.list(ctx, from, listPageSize, func(raw []byte) { s.addListed(from.kind, from.decode(raw)) })
		return err
	}); err != nil {
		return nil, err
	}
	c.finish(ctx, s)
	return s, nil
}

// collectKinds has each source read that the cluster serves, and notes how much of each kind that covers.
// Verb is the right that reading takes.
func (c *Collector) collectKinds(ctx context.Context, s *Snapshot, verb string, read func(source) error) error {
	var groups metav1.APIGroupList
	if err := c.get("/apis").Do(ctx).Into(&groups); err != nil {
		return fmt.Errorf("cannot read the cluster at %s: %w", c.host, err)
	}
	versions := map[string][]string{"": {"v1"}}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			versions[group.Name] = append(versions[group.Name], version.GroupVersion)
		}
	}
	for _, k := range kinds() {
		if err := collectKind(s, k, versions[k.Group], verb, read); err != nil {
			return fmt.Errorf("listing %s: %w", k.resource, err)
		}
	}
	if s.Coverage["Pod"] != Listed && s.Coverage["VirtualMachineInstance"] != Listed &&
		s.Coverage["NodeClaim"] != Listed {
		return fmt.Errorf("this user may %s neither pods, VMIs nor NodeClaims at %s; try -n NAMESPACE, or apply "+
			"deploy/read.yaml", verb, c.host)
	}
	return nil
}

// finish adds what is not an object, and dates the snapshot.
func (c *Collector) finish(ctx context.Context, s *Snapshot) {
	c.collectLogs(ctx, s)
	if c.aws != nil {
		c.collectCloud(ctx, s)
	}
	s.noteMissingAPIs()
	s.TakenAt = c.Now()
}

// Now is the API server's time.
func (c *Collector) Now() time.Time {
	return time.Now().Add(time.Duration(c.clock.ahead.Load())).UTC().Truncate(time.Second)
}

// Config is that of the collector's connection.
func (c *Collector) Config() *rest.Config { return rest.CopyConfig(c.config) }

func (c *Collector) get(path string) *rest.Request {
	return c.client.Discovery().RESTClient().Get().AbsPath(path)
}

// A listing is one list call. An optional one only adds context, so its failure is no gap.
type listing struct {
	namespace, selector, fields string
	optional                    bool
}

func listingsOf(k *kind, focus Focus) []listing {
	switch {
	case k.Kind == "Deployment":
		listings := []listing{{selector: selectKarpenter}}
		for _, name := range kube.Deployments() {
			listings = append(listings, listing{fields: "metadata.name=" + name, optional: true})
		}
		return listings
	case k.Kind == "ControllerRevision":
		return []listing{{namespace: focus.Namespace, selector: SelectRevisions}}
	case k.Kind == "DataSource" && focus.Namespace != "":
		// Golden images have a namespace of their own.
		return []listing{{namespace: focus.Namespace}, {optional: true}}
	case !k.namespaced || k.Kind == "DaemonSet" || k.Kind == "KubeVirt" || focus.Namespace == "":
		return []listing{{}}
	case k.Kind == "Pod":
		listings := []listing{{namespace: focus.Namespace}}
		for _, selector := range []string{selectKarpenter, selectOVN, selectKubeVirt, selectCDI} {
			listings = append(listings, listing{selector: selector, optional: true})
		}
		return listings
	case k.Kind == "Event":
		// The events of nodes and NodeClaims go to the default namespace.
		return []listing{{namespace: focus.Namespace}, {namespace: metav1.NamespaceDefault, optional: true}}
	}
	return []listing{{namespace: focus.Namespace}}
}

// A source is a listing of one kind, in one version.
type source struct {
	kind       *kind
	apiVersion string
	listing
}

func (from source) request(client rest.Interface) *rest.Request {
	root := path.Join("/apis", from.apiVersion)
	if from.kind.Group == "" {
		root = "/api/v1"
	}
	return client.Get().AbsPath(root).NamespaceIfScoped(from.namespace, from.namespace != "").
		Resource(from.kind.resource).Param("labelSelector", from.selector).Param("fieldSelector", from.fields).
		SetHeader("Accept", "application/json")
}

// listed is an object without its secrets, or why it does not decode.
type listed struct {
	object Object
	err    error
}

func (from source) decode(raw []byte) listed {
	object, err := decodeObject(metav1.TypeMeta{APIVersion: from.apiVersion, Kind: from.kind.Kind}, raw)
	if err == nil {
		redact(object)
	}
	return listed{object, err}
}

func (s *Snapshot) addListed(k *kind, item listed) {
	if item.err != nil {
		s.lack("one of the "+k.resource, item.err.Error())
	} else {
		s.put(k, item.object, Position{})
	}
}

func collectKind(s *Snapshot, k *kind, versions []string, verb string, read func(source) error) error {
	s.cover(k.Kind, NotServed)
	for _, version := range versions {
		for _, l := range listingsOf(k, s.Focus) {
			switch err := read(source{k, version, l}); {
			case l.optional, apierrors.IsNotFound(err):
			case err == nil:
				s.cover(k.Kind, Listed)
			case apierrors.IsForbidden(err), apierrors.IsServiceUnavailable(err), apierrors.IsInternalError(err):
				delete(s.Coverage, k.Kind)
				s.Gaps = append(s.Gaps, refused(verb, k.resource, err.Error()))
				return nil
			default:
				return err
			}
		}
		if s.Coverage[k.Kind] == Listed {
			break
		}
	}
	return nil
}

// Refused is the gap for a resource that could not be listed.
func Refused(resource, why string) finding.Gap { return refused("list", resource, why) }

func refused(verb, resource, why string) finding.Gap {
	return finding.Gap{What: resource, Why: text.OneLine(why, 300),
		Command: "kubectl auth can-i " + verb + " " + text.ShellWord(resource) + " -A"}
}

// Unread names the resources that a cluster did not show to its collector.
func (s *Snapshot) Unread() (resources []string) {
	for _, k := range kinds() {
		if s.Coverage != nil && s.Coverage[k.Kind] == "" {
			resources = append(resources, k.resource)
		}
	}
	return resources
}

// list returns the version from which a watch goes on.
func (c *Collector) list(ctx context.Context, from source, pageSize int, each func(raw []byte)) (string, error) {
	for token := ""; ; {
		result := from.request(c.client.Discovery().RESTClient()).
			Param("limit", strconv.Itoa(pageSize)).Param("continue", token).Do(ctx)
		if err := result.Error(); err != nil {
			return "", err
		}
		body, _ := result.Raw()
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return "", err
		}
		for _, item := range page.Items {
			each(item)
		}
		if token = page.Metadata.Continue; token == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
}

func (c *Collector) collectLogs(ctx context.Context, s *Snapshot) {
	for _, pod := range s.Pods {
		if !kube.IsKarpenter(pod.Labels) && pod.Labels["app"] != ovn.Controller {
			continue
		}
		for _, container := range pod.Status.ContainerStatuses {
			// A container that keeps crashing says why in its previous log.
			crashed := (container.State.Running == nil || !container.Ready) && container.RestartCount > 0
			if container.State.Running == nil && !crashed {
				continue
			}
			name := fmt.Sprintf("logs/%s.%s.%s.log", pod.Namespace, pod.Name, container.Name)
			log, err := c.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
				Container: container.Name, Previous: crashed, TailLines: new(logLines), LimitBytes: new(logBytes),
			}).DoRaw(ctx)
			if err != nil {
				s.skip("the log of "+pod.Name, err.Error())
				continue
			}
			s.logs = append(s.logs, podLog{name, log})
			_, _ = input.Read(bytes.NewReader(log), name, false, &s.Messages, nil) // Reading from memory cannot fail.
		}
	}
}

func (s *Snapshot) noteMissingAPIs() {
	for _, api := range []struct{ kind, product string }{{"NodePool", "Karpenter"}, {"VirtualMachine", "KubeVirt"},
		{"Subnet", "kube-ovn"}} {
		if s.Coverage[api.kind] == NotServed {
			s.skip(api.product, "the cluster has no "+api.kind+" CRD")
		}
	}
}
