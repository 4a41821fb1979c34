package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/simulator/kindnode"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

type Kind = kindnode.Options

// Options say what a sandbox runs.
type Options struct {
	// Karpenter is a tag, an executable or a source checkout, and KubeVirt a series or a tag.
	// Empty means the setup's, or else the default.
	Karpenter, KubeVirt string
	// Programs maps names such as etcd to executables that replace the pinned builds.
	Programs map[string]string
	Setup    fixtures.Setup
	// UpgradeFrom, if set, is the Karpenter that the sandbox starts with. It is chosen like Karpenter.
	UpgradeFrom string
	// UpgradeKubeVirtFrom is the same for KubeVirt.
	UpgradeKubeVirtFrom string
	// KarpenterMemory, such as 2Gi, is the limit of Karpenter's container. Empty means none.
	KarpenterMemory string
	// Kind, if set, has the control plane run in a kind node.
	Kind *Kind
	// Throttle is the share of all calls that the cloud refuses for their rate.
	Throttle float64
	// WithoutKubectl and WithoutKubeVirt leave out what no spec of a run needs.
	WithoutKubectl, WithoutKubeVirt bool
}

func (o Options) request() upstream.Request {
	return upstream.Request{
		Karpenter: o.Karpenter, KubeVirt: o.KubeVirt, Overrides: o.Programs, HasControlPlane: o.Kind != nil,
		WithoutKubectl: o.WithoutKubectl, WithoutKubeVirt: o.WithoutKubeVirt,
	}
}

// Validate finds a bad version or path without building anything.
func (o Options) Validate(ctx context.Context) error {
	if err := (upstream.Request{Karpenter: o.UpgradeFrom}).Validate(); err != nil {
		return fmt.Errorf("--upgrade-from: %s", strings.TrimPrefix(err.Error(), "--karpenter: "))
	}
	if !(o.Throttle >= 0 && o.Throttle < 1) {
		return fmt.Errorf("--cloud-throttle %v is not a share from 0 to below 1, such as 0.2", o.Throttle)
	}
	_, err := parseMemory(o.KarpenterMemory)
	if err := cmp.Or(err, o.Kind.Validate(), o.request().Validate(), o.validateKubeVirtUpgrade()); err != nil {
		return err
	}
	_, err = findKubeOVN(ctx, o.Programs[string(upstream.KubeOVNController)], kubeOVNLogs)
	return err
}

// Config is all that is needed to start sandboxes. It survives JSON, to reach worker processes.
type Config struct {
	Programs upstream.Programs
	Setup    fixtures.Setup
	// Old is set for the rehearsal of an upgrade.
	Old             *upstream.Programs
	KarpenterMemory resource.Quantity
	Burst           Burst
	Kind            *Kind
	// KubeOVN is nil unless the real controller replaces the stand-in.
	KubeOVN *KubeOVN
	// Audited has every write to the API server, every call to the cloud and IAM's rulings logged,
	// in audit.log, cloud.log and iam.log.
	Audited  bool
	Throttle float64
	// ShortOfCPU is set where so many sandboxes share the cores that none is left idle.
	ShortOfCPU bool
}

// Prepare checks the options and builds the programs that are not cached yet.
func Prepare(ctx context.Context, options Options, progress io.Writer) (*Config, error) {
	memory, err := parseMemory(options.KarpenterMemory)
	if err != nil {
		return nil, err
	}
	if err := options.request().Validate(); err != nil {
		return nil, err
	}
	kubeOVN, err := findKubeOVN(ctx, options.Programs[string(upstream.KubeOVNController)], kubeOVNLogs)
	if err != nil {
		return nil, err
	}
	if err := options.followSetup(ctx, progress); err != nil {
		return nil, err
	}
	if err := options.validateKubeVirtUpgrade(); err != nil {
		return nil, err
	}
	var ofKind string
	if options.Kind != nil {
		if ofKind, err = options.Kind.Version(ctx); err != nil {
			return nil, err
		}
	}
	programs, err := upstream.Resolve(ctx, options.request(), progress)
	if err != nil {
		return nil, err
	}
	programs.Versions["kubernetes"] = cmp.Or(ofKind, programs.Versions["kubernetes"])
	config := &Config{
		Programs: *programs, Setup: options.Setup, KarpenterMemory: memory, Kind: options.Kind, Throttle: options.Throttle,
	}
	if config.KubeOVN = kubeOVN; kubeOVN != nil {
		programs.Versions[string(upstream.KubeOVNController)] = kubeOVN.Version
	}
	if options.UpgradeFrom != "" {
		options.Karpenter = options.UpgradeFrom
		if config.Old, err = upstream.Resolve(ctx, options.request(), progress); err != nil {
			return nil, err
		}
		programs.Versions[karpenterBefore] = config.Old.Versions["karpenter"]
	}
	if options.UpgradeKubeVirtFrom != "" {
		// Executables that replace KubeVirt's are those to upgrade to.
		options.KubeVirt = options.UpgradeKubeVirtFrom
		options.Programs = lo.OmitByKeys(options.Programs,
			[]string{string(upstream.VirtAPI), string(upstream.VirtController)})
		if config.Old, err = upstream.Resolve(ctx, options.request(), progress); err != nil {
			return nil, err
		}
		programs.Versions[kubeVirtBefore] = config.Old.Versions["kubevirt"]
	}
	return config, nil
}

func (c *Config) Describe() target.Description {
	name, cluster := Name, Name
	if c.Kind != nil {
		name, cluster = KindName, cmp.Or(c.Kind.Cluster, KindName)
	}
	return target.Description{
		Name: name, Cluster: cluster, Versions: maps.Clone(c.Programs.Versions),
		StandIns: slices.Concat([]string{
			"kubelet", "EC2", "FIS", "SQS", "IAM", "EKS", "cloud-controller-manager", "EBS CSI driver",
			"virt-handler", target.StandInLauncher,
		}, c.KubeOVN.standIns(), []string{"Multus", "CDI"}),
	}
}

// parseMemory reads a limit. Empty means none.
func parseMemory(limit string) (resource.Quantity, error) {
	if limit == "" {
		return resource.Quantity{}, nil
	}
	quantity, err := resource.ParseQuantity(limit)
	if err != nil || quantity.Value() < bytesPerMiB {
		return quantity, fmt.Errorf("--karpenter-memory %q is not an amount of memory such as 512Mi or 2Gi", limit)
	}
	if static := staticType(); quantity.Value()/bytesPerMiB > static.MemoryMiB*9/10 {
		return quantity,
			fmt.Errorf("--karpenter-memory %s does not fit on the sandbox's static node of %d GiB", limit, static.MemoryMiB>>10)
	}
	if _, _, err := readUsage(os.Getpid()); err != nil {
		return quantity, fmt.Errorf("--karpenter-memory needs Linux's /proc: %w", err)
	}
	return quantity, nil
}
