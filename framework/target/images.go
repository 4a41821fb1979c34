package target

import "github.com/shakedown/shakedown/internal/kube/images"

// Images is the key `images` of a cluster's configuration, and Image is one of them.
type (
	Images = images.Set
	Image  = images.Image
)

// DefaultImages lists what a run pulls unless its configuration names others.
func DefaultImages() []Image { return Images{}.List() }

// Mirror is where the owner has the run's images.
func (l Limits) Mirror() images.Mirror {
	return images.Mirror{Set: l.Images, DiskSource: l.Disks.Source}
}
