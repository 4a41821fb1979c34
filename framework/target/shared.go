package target

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Shared is a target that others use too. A run stays within its limits.
type Shared interface {
	Limits() Limits
	// Provider is nil without access to the cloud.
	Provider() Provider
	// Admit gives the run its rights in a namespace that a run has made.
	Admit(ctx context.Context, namespace string) error
	// Halt ends the run, which can still clean up.
	Halt(cause error)
	// Halted ends with the first Halt, and has its cause.
	Halted() context.Context
}

// Limits are what a cluster's owner has told a run.
type Limits struct {
	// Pools names those to copy. Empty means all that could take a spec's workloads.
	Pools    []string
	TaintKey string
	Images   Images
	Disks    Disks
	Caps     Caps
	Consents []Consent
}

// Disks are the settings of the DataVolumes that specs make. Each may be empty.
type Disks struct {
	StorageClass string `json:"storageClass,omitempty"`
	// Source is the URL of an image, which is imported in the place of the guest's container disk.
	Source string             `json:"source,omitempty"`
	Size   *resource.Quantity `json:"size,omitempty"`
}

// Caps end a run that goes past them.
type Caps struct {
	Nodes   int
	Time    time.Duration
	Dollars float64
}

// Consent lets a run change something that others share. Its value is the name of its flag.
type Consent string

// The consents.
const (
	ConsentZone        Consent = "allow-zone-outage"
	ConsentControllers Consent = "allow-shared-controllers"
	ConsentSettings    Consent = "allow-cluster-config"
)

// Provider is what differs between the clouds that Karpenter launches in.
type Provider interface {
	// Machines lists the machines, stopped ones too, that are tagged with a NodePool whose name has a prefix.
	Machines(ctx context.Context, poolPrefix string) ([]Machine, error)
	Remove(ctx context.Context, machine Machine) error
}

// Evicter is a provider that takes a spot machine back when it is asked to. On AWS, FIS does that.
type Evicter interface {
	Evict(ctx context.Context, machine Machine) error
}

// Machine is a cloud's name for what a node runs on. It is the end of the node's providerID.
type Machine string

// SharedState is something that belongs to the whole cluster.
type SharedState string

// The shared states.
const (
	AllOverlays         SharedState = "the cluster's NodeOverlays"
	KubeVirtSettings    SharedState = "KubeVirt's settings"
	KarpenterDeployment SharedState = "Karpenter's Deployment"
	AllPools            SharedState = "the cluster's NodePools"
	DiskWorkers         SharedState = "where CDI runs its pods"
	// FrequencyHint is for a spec in which a node of its own must set the frequency, as it then does for every VM.
	FrequencyHint SharedState = "the node from which VMs take their TSC frequency"
	// AllProvisioning is at risk from a broken overlay of the spec's own, or a NodeClaim that cannot launch.
	AllProvisioning SharedState = "what Karpenter plans with"

	// These are changed only by faults, each of which has its own undo.

	// CloudAccount covers the VPC and node classes.
	CloudAccount   SharedState = "the VPC or a node class"
	ZoneNetwork    SharedState = "a zone's network"
	KarpenterCalls SharedState = "the answers to Karpenter's calls"
	OVNWorkloads   SharedState = "kube-ovn's controller and daemons"

	KubeVirtWorkloads SharedState = "KubeVirt's controllers"
	AdmissionWebhooks SharedState = "the cluster's admission webhooks"
)
