package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubelet"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// annotationProgram on a pod names the upstream program that is its container.
const annotationProgram = "shakedown.test/program"

// controllerRuntime runs a controller's pod as a local process with that pod's arguments and
// environment. Editing its Deployment or deleting its pod therefore does what it does in life.
type controllerRuntime struct {
	sandbox *Sandbox
	prober  *http.Client

	mu         sync.Mutex
	containers map[types.UID]*container
	// ahead has a head start, and no pod yet.
	ahead *container
}

// A container is one run of a pod's process.
type container struct {
	pod         atomic.Pointer[corev1.Pod]
	process     *process.Process
	log         string
	metricsPort int
	// restarts and previous are about the runs before this one.
	restarts int32
	previous *corev1.ContainerStateTerminated

	ready, stopping, outOfMemory atomic.Bool
	// end is set when the process has ended in a way after which it is started again, and due when it is time for that.
	end atomic.Pointer[corev1.ContainerStateTerminated]
	due atomic.Bool
}

// backOff is a kubelet's, five times as fast.
func backOff(restarts int32) time.Duration {
	if restarts == 0 {
		return 0
	}
	return time.Second << min(restarts, 6)
}

func (s *Sandbox) startRuntime(context.Context) error {
	prober := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.authority.Pool()}}}
	s.runtime = &controllerRuntime{sandbox: s, prober: prober, containers: map[types.UID]*container{}}
	return s.runtime.giveHeadStart()
}

// karpenterMetricsPort is the one that its pod has in a cluster.
const karpenterMetricsPort = "8080"

func (r *controllerRuntime) Claims(pod *corev1.Pod) bool {
	program := upstream.Program(pod.Annotations[annotationProgram])
	return program == upstream.Karpenter || program == upstream.VirtAPI || program == upstream.VirtController ||
		(program == upstream.KubeOVNController && r.sandbox.KubeOVN != nil)
}

func (r *controllerRuntime) Sync(pod *corev1.Pod) (kubelet.Containers, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := cmp.Or(r.containers[pod.UID], r.catchUp(pod))
	if c == nil || (c.due.Load() && pod.DeletionTimestamp == nil) {
		var err error
		if c, err = r.start(pod, c); err != nil {
			r.sandbox.fail(err)
			return kubelet.Containers{}, err
		}
	}
	r.containers[pod.UID] = c
	if pod.DeletionTimestamp != nil && !c.stopping.Swap(true) {
		c.process.Signal(syscall.SIGTERM)
	}
	// Only a pod that is being deleted ends. Otherwise its container is started again, or the sandbox fails.
	code, exited := c.process.ExitCode()
	exited = exited && pod.DeletionTimestamp != nil
	end := c.end.Load()
	return kubelet.Containers{
		Ready: c.ready.Load() && end == nil, Exited: exited, ExitCode: int32(code), Loopback: true, LogPath: c.log,
		Restarts: c.restarts, LastEnd: cmp.Or(end, c.previous), BackOff: end != nil,
		Ports: map[string]int{karpenterMetricsPort: c.metricsPort},
	}, nil
}

func (r *controllerRuntime) Remove(pod types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[pod]; c != nil {
		c.stopping.Store(true)
		c.process.Signal(syscall.SIGKILL)
		delete(r.containers, pod)
	}
}

// start runs a pod's process. The container that ended before is nil the first time.
func (r *controllerRuntime) start(pod *corev1.Pod, before *container) (*container, error) {
	s := r.sandbox
	c := &container{log: s.logOf(pod)}
	if pod.UID != "" {
		c.pod.Store(pod)
	}
	if before != nil {
		c.restarts, c.previous = before.restarts+1, before.end.Load()
	}
	program := component{
		program: upstream.Program(pod.Annotations[annotationProgram]), log: c.log,
		args: pod.Spec.Containers[0].Args, env: environmentOf(pod.Spec.Containers[0]),
	}
	logged, began := sizeOf(c.log), metav1.Now().Rfc3339Copy()
	program.expectedToEnd = func(code int) bool {
		if c.stopping.Load() || (!c.outOfMemory.Load() && !s.restartsAfter(c.log, logged)) {
			return c.stopping.Load()
		}
		end := &corev1.ContainerStateTerminated{
			ExitCode: int32(code), Reason: "Error", StartedAt: began, FinishedAt: metav1.Now().Rfc3339Copy(),
		}
		if c.outOfMemory.Load() {
			end.Reason = kube.ReasonOOMKilled
		}
		c.end.Store(end)
		r.wake(c)
		time.AfterFunc(backOff(c.restarts), func() {
			c.due.Store(true)
			r.wake(c)
		})
		return true
	}
	if pod.Annotations[annotationUpgraded] != "true" {
		program.path = s.firstRelease().Paths[program.program]
	}
	readyURL, err := r.connect(&program, c, pod)
	if err != nil {
		return nil, err
	}
	if c.process, err = s.start(program); err != nil {
		return nil, err
	}

	alive, ended := context.WithCancel(s.ctx)
	go s.enforceLimit(alive, c, pod.Spec.Containers[0].Resources.Limits.Memory())
	go func() {
		<-c.process.Done()
		ended()
		r.wake(c)
	}()
	go func() {
		c.ready.Store(probe(alive, answersOK(r.prober, readyURL)) == nil)
		r.wake(c)
	}()
	return c, nil
}

func (r *controllerRuntime) wake(c *container) {
	if pod := c.pod.Load(); pod != nil {
		r.sandbox.nodes.Wake(client.ObjectKeyFromObject(pod))
	}
}

func (s *Sandbox) logOf(pod *corev1.Pod) string { return s.path("logs", pod.Name+".log") }

func identityOf(pod *corev1.Pod) string {
	return "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName
}

// connect supplies what a real pod gets from its surroundings: an identity, ports and certificates.
func (r *controllerRuntime) connect(c *component, run *container, pod *corev1.Pod) (readyURL string, err error) {
	s, identity := r.sandbox, identityOf(pod)
	// Another replica may be reading the file.
	if _, err := os.Stat(s.kubeconfigOf(identity)); err != nil {
		if _, err := s.login(identity); err != nil {
			return "", err
		}
	}
	port, err := s.reserved.Reserve()
	if err != nil {
		return "", err
	}
	kubeconfig, cert, key := s.kubeconfigOf(identity), s.path("pki", "server.crt"), s.path("pki", "server.key")
	if c.program == upstream.KubeOVNController {
		return r.connectKubeOVN(c, pod, kubeconfig, port), nil
	}
	if c.program == upstream.Karpenter {
		run.metricsPort, err = s.reserved.Reserve()
		c.wildcardPorts = []int{port, run.metricsPort}
		c.env = append(c.env, "KUBECONFIG="+kubeconfig, "HEALTH_PROBE_PORT="+strconv.Itoa(port),
			"METRICS_PORT="+strconv.Itoa(run.metricsPort), "AWS_ACCESS_KEY_ID="+aws.KarpenterKey,
			"AWS_SECRET_ACCESS_KEY=sandbox", "AWS_EC2_METADATA_DISABLED=true", "AWS_CA_BUNDLE="+s.path("pki", "ca.crt"),
			"AWS_ENDPOINT_URL=https://"+process.Loopback(s.ports.cloudTLS))
		return "http://" + process.Loopback(port) + "/readyz", err
	}
	c.args = append(c.args, "--kubeconfig="+kubeconfig, "--listen=127.0.0.1")
	if c.program == upstream.VirtAPI {
		c.args = append(c.args, "--port="+strconv.Itoa(s.ports.virtAPI),
			"--tls-cert-file="+cert, "--tls-key-file="+key, "--handler-cert-file="+cert, "--handler-key-file="+key,
			"--console-server-port="+strconv.Itoa(s.ports.virtHandler))
		return "https://" + process.Loopback(s.ports.virtAPI) + "/apis/subresources.kubevirt.io/v1/healthz", nil
	}
	c.args = append(c.args, "--port="+strconv.Itoa(port), "--prom-cert-file="+cert, "--prom-key-file="+key)
	return "https://" + process.Loopback(port) + "/leader", nil
}

// environmentOf resolves the one reference that Karpenter's chart makes to its own container.
func environmentOf(spec corev1.Container) (env []string) {
	limit := spec.Resources.Limits.Memory()
	for _, variable := range spec.Env {
		if from := variable.ValueFrom; from == nil {
			env = append(env, variable.Name+"="+variable.Value)
		} else if field := from.ResourceFieldRef; field != nil && field.Resource == "limits.memory" && !limit.IsZero() {
			env = append(env, variable.Name+"="+strconv.FormatInt(limit.Value(), 10))
		}
	}
	return env
}
