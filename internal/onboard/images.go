package onboard

import (
	"path"
	"strings"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube/images"
)

// A mirrored image goes from its default to where the configuration names it.
type mirrored struct{ Key, From, To string }

// Images leaves out those that only follow another key.
func (s subject) Images() (all []mirrored) {
	for _, image := range lo.UniqBy(target.DefaultImages(), func(image target.Image) string { return image.Reference }) {
		to := image.Reference
		if s.Registry != "" {
			to = path.Join(s.Registry, path.Base(to))
		}
		all = append(all, mirrored{image.Key, image.Reference, to})
	}
	return all
}

func isRegistry(prefix string) bool {
	host, _, _ := strings.Cut(prefix, "/")
	return images.IsHost(host) && images.Valid(strings.TrimSuffix(prefix, "/")+"/image:1")
}
