package sandbox

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"
	"syscall"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/kindnode"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

func (s controlPlane) commonFlags() []string {
	return []string{
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000", s.featureGates(),
	}
}

// controlPlane starts etcd and Kubernetes' own programs.
type controlPlane struct{ *Sandbox }

func (s controlPlane) etcdURL() string { return "http://" + process.Loopback(s.ports.etcd) }

func (s controlPlane) startEtcd(context.Context) error {
	if s.kind != nil {
		return nil
	}
	etcd, peer := s.etcdURL(), "http://"+process.Loopback(s.ports.etcdPeer)
	_, err := s.start(component{program: upstream.Etcd, args: []string{
		"--data-dir=" + s.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--heartbeat-interval=50", "--election-timeout=250", "--backend-batch-interval=5s",
		"--snapshot-count=500", "--snapshot-catchup-entries=10", // No follower needs its log kept in memory.
		"--quota-backend-bytes=" + strconv.Itoa(8<<30),
	}})
	return err
}

func (s controlPlane) restoreEtcd(ctx context.Context) (err error) {
	if s.kind != nil {
		return nil
	}
	apiServer := s.Programs.Versions["kubernetes"] + s.Programs.Paths[upstream.APIServer]
	s.saved, err = newSavedEtcd(s.etcdURL(), apiServer, s.crds)
	if err := errors.Join(err, probe(ctx, answersOK(http.DefaultClient, s.etcdURL()+"/health"))); err != nil {
		return err
	}
	s.restored, err = s.saved.restore(ctx)
	return err
}

func (s controlPlane) startAPIServer(context.Context) error {
	if s.kind != nil {
		return nil
	}
	audit, err := s.auditArgs()
	if err != nil {
		return err
	}
	pki := s.path("pki") + "/"
	cert, key, ca := pki+"server.crt", pki+"server.key", pki+"ca.crt"
	server := component{program: upstream.APIServer, args: append([]string{
		"--etcd-servers=" + s.etcdURL(), "--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(s.ports.apiServer),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + cert, "--tls-private-key-file=" + key, "--client-ca-file=" + ca,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		"--requestheader-client-ca-file=" + pki + "proxy-ca.crt", "--requestheader-allowed-names=" + proxyUser,
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + pki + "proxy.crt", "--proxy-client-key-file=" + pki + "proxy.key",
		"--kubelet-client-certificate=" + cert, "--kubelet-client-key=" + key,
		"--kubelet-certificate-authority=" + ca, "--kubelet-preferred-address-types=InternalIP",
		"--authorization-mode=RBAC", "--allow-privileged", "--disable-admission-plugins=ServiceAccount",
		"--enable-priority-and-fairness=false", "--event-ttl=10m",
		// These would go through etcd for every kind, to feed metrics and the fairness that is off.
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",
		s.featureGates("SizeBasedListCostEstimate=false", "DetectCacheInconsistency=false"),
	}, audit...)}
	// SIGHUP is how one tries what an outage of the API server does to its clients.
	server.expectedToEnd = func(code int) bool {
		if code != 128+int(syscall.SIGHUP) || s.ctx.Err() != nil {
			return false
		}
		_, err := s.start(server)
		return err == nil
	}
	_, err = s.start(server)
	return err
}

func (s controlPlane) connect(ctx context.Context) error {
	httpClient, err := rest.HTTPClientFor(s.admin)
	if err != nil {
		return err
	}
	if err := probe(ctx, answersOK(httpClient, s.apiServerURL()+"/readyz")); err != nil {
		return err
	}
	if s.client, err = client.New(s.admin, client.Options{Scheme: kube.Scheme()}); err != nil {
		return err
	}
	s.watcher, err = kube.NewWatcher(s.ctx, s.admin)
	return err
}

func (s controlPlane) startScheduler(ctx context.Context) error {
	if s.kind != nil {
		return nil
	}
	scheduler, err := s.schedulerArgs()
	if err := errors.Join(err, s.refuseSchedulerEvents(ctx)); err != nil {
		return err
	}
	return s.startAsClient(upstream.Scheduler, scheduler...)
}

// startControllerManager comes after the CRDs, which its garbage collector would otherwise find 30 s late.
func (s controlPlane) startControllerManager() error {
	if s.kind != nil {
		return nil
	}
	_, grace, period := s.Burst.heartbeat()
	return s.startAsClient(upstream.ControllerManager, append(s.commonFlags(),
		"--node-monitor-grace-period="+grace.String(), "--node-monitor-period="+period.String(),
		"--controllers=daemonset-controller,deployment-controller,replicaset-controller,statefulset-controller,"+
			"job-controller,disruption-controller,garbage-collector-controller,pod-garbage-collector-controller,"+
			"namespace-controller,node-lifecycle-controller,taint-eviction-controller,persistentvolume-binder-controller,"+
			"persistentvolume-attach-detach-controller,"+
			"persistentvolume-protection-controller,persistentvolumeclaim-protection-controller,resourcequota-controller",
	)...)
}

func (s controlPlane) startAsClient(program upstream.Program, args ...string) error {
	user := "system:" + string(program)
	_, err := s.login(user)
	if err == nil {
		_, err = s.start(component{program: program, args: append(args, "--kubeconfig="+s.kubeconfigOf(user))})
	}
	return err
}

// startKind lets the node's API server reach virt-api, and the kubelets for their logs.
func (s controlPlane) startKind(ctx context.Context) (err error) {
	if s.Kind == nil {
		return nil
	}
	if s.kind, err = kindnode.Start(ctx, *s.Kind, s.dir); err != nil {
		return err
	}
	return errors.Join(s.kind.Tunnel(s.ctx, s.ports.virtAPI), s.kind.Tunnel(s.ctx, s.ports.kubelet))
}

// The sandbox's own parts are all in system:masters.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, userGroups: ["system:masters"]}
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
`

func (s controlPlane) auditArgs() ([]string, error) {
	if !s.Audited {
		return nil, nil
	}
	policy := s.path("audit.yaml")
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + s.path("logs", "audit.log")},
		os.WriteFile(policy, []byte(auditPolicy), 0o600)
}
