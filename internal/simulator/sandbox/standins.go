package sandbox

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/samber/lo"
	"golang.org/x/mod/semver"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
	"github.com/shakedown/shakedown/internal/simulator/standin/cdi"
	"github.com/shakedown/shakedown/internal/simulator/standin/csi"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubelet"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubeovn"
	"github.com/shakedown/shakedown/internal/simulator/standin/virthandler"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// A spot notice then lasts 16 s, which leaves a crowded machine time for a drain and a migration.
const minuteInCloud = 8 * time.Second

// leastThrottled has every run go through shakedown's retries.
const leastThrottled = 0.05

// systemNode is the static node on which the controllers run.
const systemNode = "system-0"

// standIns starts what is not real.
type standIns struct{ *Sandbox }

func (s standIns) startStandIns(ctx context.Context) error {
	access, err := s.login(kubeletUser)
	if err != nil {
		return err
	}
	s.Burst.collectOwnGarbageSooner(s.ctx)
	mgr, err := manager.New(access, manager.Options{
		Scheme: kube.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Cache: s.Burst.standInCache(),
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	lease, _, _ := s.Burst.heartbeat()
	nodes, err := kubelet.New(s.ctx, mgr, s.ports.kubelet, lease)
	if err != nil {
		return err
	}
	s.nodes = nodes
	nodes.AddRuntime(s.runtime)
	if s.Burst.HasVMStack() {
		if err := errors.Join(s.addVMStack(mgr), csi.Add(mgr, nodes), csi.Install(ctx, s.client)); err != nil {
			return err
		}
	}
	options := aws.Options{
		BootDelay: time.Second, MetalBootDelay: 2 * time.Second, Minute: minuteInCloud, Lag: 200 * time.Millisecond,
		Machines: instances(s), Offers: s.Setup.Offers, FamilyWithoutQuota: s.Cloud().FamilyWithoutQuota,
		KubernetesVersion: semver.MajorMinor(upstream.KubernetesVersion)[1:], ClusterEndpoint: s.apiServerURL(),
		Throttled: max(s.Throttle, leastThrottled), KarpenterThrottled: s.Throttle,
	}
	if s.Burst.RealCloud {
		options.RealPace, options.FleetLatency, options.Offers = true, s.Burst.LaunchTime, nil
	}
	if s.Audited {
		for name, into := range map[string]*io.Writer{"cloud.log": &options.CallLog, "iam.log": &options.RightsLog} {
			file, err := os.Create(s.path("logs", name))
			if err != nil {
				return err
			}
			*into = file
			context.AfterFunc(s.ctx, func() { _ = file.Close() })
		}
	}
	err = errors.Join(s.serveCloud(aws.New(options)), s.stopTracking(ctx),
		s.serve(s.ports.kubelet, s.serving.ServerConfig(s.authority), nodes.Handler()))
	if err != nil {
		return err
	}
	go func() {
		if err := mgr.Start(s.ctx); err != nil {
			s.fail(fmt.Errorf("sandbox: the stand-ins stopped: %w", err))
		}
	}()

	s.AddStaticNode(aws.Region + "a")
	return nil
}

func staticType() ec2type.Type { return lo.Must(ec2type.Find("m5.4xlarge")) }

// AddStaticNode adds a node that is reserved for controllers.
func (s *Sandbox) AddStaticNode(zone string, taints ...corev1.Taint) string {
	name := fmt.Sprint("system-", s.staticNodes.Add(1)-1)
	reserved := corev1.Taint{Key: kube.TaintCriticalAddons, Value: "true", Effect: corev1.TaintEffectNoSchedule}
	s.join(kubelet.Machine{
		Name: name, Zone: zone, Type: staticType(), Taints: append([]corev1.Taint{reserved}, taints...),
	})
	return name
}

func (s standIns) addVMStack(mgr manager.Manager) error {
	access, err := s.login(virthandler.Identity)
	if err != nil {
		return err
	}
	asHandler, err := virthandler.NewClient(access, client.Options{
		Scheme: kube.Scheme(), Mapper: mgr.GetRESTMapper(), Cache: &client.CacheOptions{Reader: mgr.GetCache()},
	})
	if err != nil {
		return err
	}
	handler, err := virthandler.New(mgr, s.nodes, asHandler, s.Setup.Frequencies)
	if err != nil {
		return err
	}
	return errors.Join(kubeovn.Add(s.ctx, mgr, s.nodes, s.path("logs")), cdi.Add(mgr, s.nodes),
		s.serve(s.ports.virtHandler, s.serving.ServerConfig(s.authority), handler.API()))
}

// serveCloud gives Karpenter HTTP/2. Over HTTP/1, its SDK (smithy-go v1.23) drops the connection when a reply
// overtakes the goroutine that wrote the request, as it can on loopback, and Karpenter panics if that hits its start.
func (s standIns) serveCloud(cloud http.Handler) error {
	config := s.serving.ServerConfig(s.authority)
	config.ClientAuth, config.NextProtos = tls.NoClientCert, []string{"h2"}
	return errors.Join(s.serve(s.ports.cloud, nil, cloud), s.serve(s.ports.cloudTLS, config, cloud))
}

func (s standIns) serve(port int, secure *tls.Config, handler http.Handler) error {
	listener, err := net.Listen("tcp", process.Loopback(port))
	if err != nil {
		return err
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	context.AfterFunc(s.ctx, func() { _ = server.Close() })
	go func() { s.fail(fmt.Errorf("sandbox: a stand-in stopped serving: %w", server.Serve(listener))) }()
	return nil
}

// instances starts a kubelet on every instance that boots.
type instances struct{ *Sandbox }

func (i instances) Booted(instance aws.Instance, canPullImages bool) {
	i.join(kubelet.Machine{
		Name: instance.DNSName, ProviderID: instance.ProviderID(), Zone: instance.Zone, Type: instance.Type,
		Taints: []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}, CannotPull: !canPullImages, Boot: instance.Boot,
	})
}

func (s *Sandbox) join(machine kubelet.Machine) {
	machine.Region, machine.KubeletVersion = aws.Region, upstream.KubernetesVersion
	machine.HasOwnNetwork = !s.Burst.HasVMStack() && !machine.CannotPull
	s.nodes.Join(machine)
}

func (i instances) Connected(instance aws.Instance, connected bool) {
	if connected {
		i.nodes.Revive(instance.DNSName)
	} else {
		i.nodes.Silence(instance.DNSName)
	}
}

func (i instances) PoweredOff(instance aws.Instance, terminated bool) {
	i.nodes.PowerOff(instance.DNSName, terminated)
}

// Cloud gives access to the stand-in's account.
// Its configuration is made by hand, so that nothing asks for real credentials.
func (s *Sandbox) Cloud() *target.Cloud {
	keys := credentials.NewStaticCredentialsProvider(aws.SandboxKey, "sandbox", "")
	cloud := &target.Cloud{
		Config: sdk.Config{
			Region: aws.Region, BaseEndpoint: new(s.AWSEndpoint()), Credentials: keys, Retryer: account.Retryer,
		},
		Minute: minuteInCloud, FISRole: aws.FISRole, KarpenterRole: aws.KarpenterRole, UnmappedProfile: aws.UnmappedProfile,
		ForbiddenProfile: aws.ForbiddenProfile,
	}
	// A new account has no quota for GPUs. An owner who names the family has asked for one.
	if family := "g4dn"; !bytes.Contains(s.Setup.Manifests, []byte(family)) {
		cloud.FamilyWithoutQuota = family
	}
	return cloud
}
