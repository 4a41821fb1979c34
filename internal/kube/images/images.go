// Package images names every image that a run makes a cluster pull, and puts the owner's in their place.
package images

import (
	"cmp"
	"regexp"
	"strings"
)

// The defaults. A fixture or a fault may use no other, since only these can be replaced.
const (
	// Guest is CirrOS 0.5.2. A preference makes a VM schedule as Windows does, so no Windows image is needed.
	Guest = "quay.io/kubevirt/cirros-container-disk-demo:v1.8.1"
	// These two are those of Kubernetes's own tests.
	Pause   = "registry.k8s.io/pause:3.10.1"
	Busybox = "registry.k8s.io/e2e-test-images/busybox:1.37.0-1"
)

// Set is the key `images` of a cluster's configuration. What is empty has its default.
type Set struct {
	Linux   string `json:"linux,omitempty"`
	Windows string `json:"windows,omitempty"`
	Pause   string `json:"pause,omitempty"`
	Busybox string `json:"busybox,omitempty"`
	// AuthFile is the path of logins for their registries, in the format of Docker's config.json.
	AuthFile string `json:"authFile,omitempty"`
}

// Image is one of a set.
type Image struct {
	// Key is its name in the configuration, and Use says what runs it.
	Key, Reference, Use string
}

// List has what a run pulls, defaults included.
func (s Set) List() []Image {
	return []Image{
		{"linux", s.OfGuest(false), "Linux guests"},
		{"windows", s.OfGuest(true), "guests with the Windows preference"},
		{"pause", cmp.Or(s.Pause, Pause), "pods that only hold room"},
		{"busybox", cmp.Or(s.Busybox, Busybox), "port probes, and the pod that silences a kubelet"},
	}
}

// OfGuest is the container disk for a kind of guest.
func (s Set) OfGuest(windows bool) string {
	if windows && s.Windows != "" {
		return s.Windows
	}
	return cmp.Or(s.Linux, Guest)
}

// For gives the image that takes the place of a default. Any other stays.
func (s Set) For(reference string) string {
	return cmp.Or(map[string]string{Guest: s.Linux, Pause: s.Pause, Busybox: s.Busybox}[reference], reference)
}

var referenceForm = regexp.MustCompile(
	`^([\w.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?(@[a-z0-9]+:[0-9a-f]{32,})?$`)

// Valid reports whether a kubelet could ask for an image.
func Valid(reference string) bool { return referenceForm.MatchString(reference) }

const dockerHub = "docker.io"

// IsHost reports whether a kubelet takes an image's first part for a registry, and not for a name on Docker Hub.
func IsHost(part string) bool { return strings.ContainsAny(part, ".:") || part == "localhost" }

// registryOf is the host from which an image comes.
func registryOf(reference string) string {
	host, _, hasPath := strings.Cut(reference, "/")
	if !hasPath || !IsHost(host) {
		return dockerHub
	}
	return canonical(host)
}

func canonical(host string) string {
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return strings.ToLower(host)
}
