// Package upstream builds the unmodified upstream programs from pinned Go modules, and caches them.
package upstream

import (
	"embed"

	"github.com/samber/lo"
)

// Pins are named x.mod and x.sum because go:embed skips a folder that has a go.mod.
//
//go:embed pins
var pins embed.FS

// The pinned versions. hack/pin.sh regenerates the files that go with them.
const (
	DefaultKarpenter  = "v1.14.1"
	EtcdVersion       = "v3.6.4"
	KubernetesVersion = "v1.34.4"
	KindVersion       = "v0.33.0"

	karpenterModule = "github.com/aws/karpenter-provider-aws"
)

// KarpenterVersions lists the pinned versions of Karpenter's AWS controller, oldest first.
func KarpenterVersions() []string { return []string{"v1.3.3", "v1.6.2", "v1.8.2", DefaultKarpenter} }

type Program string

// The programs of a sandbox.
const (
	Etcd              Program = "etcd"
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	Kubectl           Program = "kubectl"
	Karpenter         Program = "karpenter"
	VirtAPI           Program = "virt-api"
	VirtController    Program = "virt-controller"
)

// KubeOVNController has no pin. It runs, in the place of a stand-in, only if the user brings it.
const KubeOVNController Program = "kube-ovn-controller"

// A pin is one Go module from which programs are built.
type pin struct {
	name  string // of the .mod and .sum files
	title string
	// module and version are set where the user may choose a tag that has no such files.
	module, version string
	packages        map[Program]string
	ldflags         string
	manifests       func(*job) ([]byte, error) // produces what must be installed with the programs
	// printer is the source of our own program that prints those, if it takes one.
	printer string
}

const stamp = " -X k8s.io/component-base/version."

// commands names the programs in a module's cmd folder.
func commands(module string, programs ...Program) map[Program]string {
	return lo.SliceToMap(programs, func(p Program) (Program, string) { return p, module + "/cmd/" + string(p) })
}

var (
	kubernetesPin = pin{
		name: "kubernetes", title: "Kubernetes " + KubernetesVersion,
		packages: commands("k8s.io/kubernetes", APIServer, ControllerManager, Scheduler, Kubectl),
		ldflags:  stamp + "gitVersion=" + KubernetesVersion + stamp + "gitMajor=1" + stamp + "gitMinor=34",
	}
	nodePin = pin{
		name: "kubernetes-node", title: kubernetesPin.title, ldflags: kubernetesPin.ldflags,
		packages: commands("k8s.io/kubernetes", "kubelet", "kubeadm"),
	}
	etcdPin = pin{
		name: "etcd", title: "etcd " + EtcdVersion, packages: map[Program]string{Etcd: "go.etcd.io/etcd/server/v3"},
	}
)

func karpenterPin(version string) pin {
	return pin{
		name: "karpenter-" + version, title: "Karpenter " + version, manifests: (*job).karpenterCRDs,
		module: karpenterModule, version: version,
		packages: map[Program]string{Karpenter: karpenterModule + "/cmd/controller"},
		ldflags:  " -X sigs.k8s.io/karpenter/pkg/operator.Version=" + version[1:],
	}
}
