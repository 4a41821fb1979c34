package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// A karpenterSource has exactly one of its fields set.
type karpenterSource struct{ version, executable, checkout string }

func locateKarpenter(choice string) (karpenterSource, error) {
	choice = cmp.Or(choice, DefaultKarpenter)
	version := "v" + strings.TrimPrefix(choice, "v")
	if slices.Contains(KarpenterVersions(), version) {
		return karpenterSource{version: version}, nil
	}
	path, err := filepath.Abs(choice)
	if err != nil {
		return karpenterSource{}, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && semver.Major(version) == "v1" && semver.Canonical(version) == version:
		return karpenterSource{version: version}, nil
	case err != nil && semver.IsValid(version):
		return karpenterSource{}, fmt.Errorf(
			"a sandbox cannot run Karpenter %s: choose %s or another whole tag of v1, "+
				"or give the path of an executable or a checkout",
			choice, strings.Join(KarpenterVersions(), ", "))
	case err == nil && info.IsDir():
		if !isDir(filepath.Join(path, "cmd", "controller")) {
			return karpenterSource{}, fmt.Errorf(
				"--karpenter: %s is not a checkout of karpenter-provider-aws: it has no cmd/controller", choice)
		}
		return karpenterSource{checkout: path}, nil
	}
	if err := checkExecutable(choice); err != nil {
		return karpenterSource{}, fmt.Errorf("--karpenter: %w", err)
	}
	return karpenterSource{executable: path}, nil
}

func (c *cache) resolveKarpenter(ctx context.Context, choice string) error {
	source, err := locateKarpenter(choice)
	if err != nil {
		return err
	}
	var crdDir string
	path, version := source.executable, source.version
	switch {
	case source.checkout != "":
		crdDir = filepath.Join(source.checkout, "pkg", "apis", "crds")
		path = filepath.Join(c.customDir(source.checkout), string(Karpenter))
		err = c.produce(ctx, path, "building Karpenter from "+choice, true, func(j *job, output string) error {
			j.dir = source.checkout
			return j.build("./cmd/controller", "", output)
		})
	case source.executable != "":
		if beside := filepath.Join(filepath.Dir(path), "crds"); isDir(beside) {
			crdDir = beside
		}
	default:
		path, err = c.ensure(ctx, karpenterPin(version), karpenterPin(version).programProduct(Karpenter))
	}
	if err != nil {
		return err
	}
	shown := version
	if version == "" {
		version = builtVersion(path)
		shown = strings.TrimPrefix(version+"-custom", "-")
	}
	c.note(Karpenter, path, shown)
	programs := &c.programs
	if crdDir == "" {
		nearest := karpenterPin(cmp.Or(source.version, nearestPin(KarpenterVersions(), cmp.Or(version, DefaultKarpenter))))
		programs.KarpenterCRDs, err = c.ensure(ctx, nearest, nearest.manifestsProduct())
		return err
	}
	programs.KarpenterCRDs = filepath.Join(c.customDir(crdDir), "manifests.yaml")
	own := pin{manifests: func(*job) ([]byte, error) { return readCRDs(crdDir) }}
	return c.produce(ctx, programs.KarpenterCRDs, "reading Karpenter's CRDs from "+crdDir, true,
		own.manifestsProduct().make)
}

func (c *cache) customDir(source string) string {
	key := sha256.Sum256([]byte(source))
	return filepath.Join(c.root, fmt.Sprintf("karpenter-custom-%x", key[:6]))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// builtVersion is the release that an executable was built from, or else that of its core library.
func builtVersion(path string) string {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return ""
	}
	version := info.Main.Version
	if !semver.IsValid(version) || strings.HasPrefix(version, "v0.0.0") {
		for _, dependency := range info.Deps {
			if dependency.Path == "sigs.k8s.io/karpenter" {
				version = dependency.Version
			}
		}
	}
	return strings.TrimSuffix(semver.Canonical(version), semver.Prerelease(version))
}
