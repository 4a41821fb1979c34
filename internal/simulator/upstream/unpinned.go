package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

// moduleFiles returns a pin's go.mod and go.sum. For a tag that has none, they are made once and then cached.
func (c *cache) moduleFiles(ctx context.Context, p pin) (goMod, goSum []byte, err error) {
	read, base := pins.ReadFile, "pins/"+p.name
	if _, err := fs.Stat(pins, base+".mod"); err != nil {
		read, base = os.ReadFile, filepath.Join(c.root, "unpinned", p.name)
		if err := c.produce(ctx, base+".mod", "listing the modules of "+p.title, false, func(j *job, output string) error {
			if err := j.requireTag(p); err != nil {
				return err
			}
			return errors.Join(os.Rename(filepath.Join(j.dir, "go.sum"), base+".sum"),
				os.Rename(filepath.Join(j.dir, "go.mod"), output))
		}); err != nil {
			return nil, nil, err
		}
	}
	goMod, modErr := read(base + ".mod")
	goSum, sumErr := read(base + ".sum")
	return goMod, goSum, errors.Join(modErr, sumErr)
}

// requireTag does what hack/pin.sh does, through the user's Go proxy and checksum database. It compiles nothing.
func (j *job) requireTag(p pin) error {
	path, err := j.goCommand("list", "-m", "-f", "{{.GoMod}}", p.module+"@"+p.version)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(strings.TrimSpace(string(path)))
	if err != nil {
		return err
	}
	upstream, err := modfile.Parse(p.module+"/go.mod", content, nil)
	if err != nil {
		return err
	}
	own := fmt.Appendf(nil, "module shakedown.pin/%s\ngo 1.26.0\nrequire %s %s\n", p.name, p.module, p.version)
	// Go ignores upstream's replacements outside its own module. Its staging folders are published under its tag.
	for _, r := range upstream.Replace {
		if r.New.Version == "" {
			r.New.Path, r.New.Version = r.Old.Path, p.version
		}
		own = fmt.Appendf(own, "replace %s %s => %s %s\n", r.Old.Path, r.Old.Version, r.New.Path, r.New.Version)
	}
	if err := os.WriteFile(filepath.Join(j.dir, "go.mod"), own, 0o600); err != nil {
		return err
	}
	_, err = j.goCommand(append([]string{"list", "-mod=mod", "-deps"}, slices.Sorted(maps.Values(p.packages))...)...)
	return err
}

// NearestKarpenter is the version itself if it can be had, or else the nearest pin and why not.
func NearestKarpenter(ctx context.Context, version string, progress io.Writer) (nearest string, whyNot error) {
	if _, whyNot = locateKarpenter(version); whyNot == nil {
		whyNot = obtain(ctx, karpenterPin(version), progress)
	}
	return lo.Ternary(whyNot == nil, version, nearestPin(KarpenterVersions(), version)), whyNot
}

// NearestKubeVirt is NearestKarpenter for KubeVirt.
func NearestKubeVirt(ctx context.Context, version string, progress io.Writer) (nearest string, whyNot error) {
	if _, whyNot = ParseKubeVirt(version); whyNot == nil {
		whyNot = obtain(ctx, kubeVirtPin(version), progress)
	}
	runnable := lo.Filter(KubeVirtVersions(), func(pinned string, _ int) bool {
		_, err := ParseKubeVirt(pinned)
		return err == nil
	})
	return lo.Ternary(whyNot == nil, version, nearestPin(runnable, version)), whyNot
}

func obtain(ctx context.Context, p pin, progress io.Writer) error {
	store, err := openCache(progress)
	if err == nil {
		_, _, err = store.moduleFiles(ctx, p)
	}
	return err
}

// nearestPin is the oldest pin that is at least as new as a version's series, since CRDs only gain fields.
func nearestPin(pinned []string, version string) string {
	return lo.FindOrElse(pinned, pinned[len(pinned)-1], func(candidate string) bool {
		return semver.Compare(semver.MajorMinor(candidate), semver.MajorMinor(version)) >= 0
	})
}
