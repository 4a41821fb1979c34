package upstream

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/shakedown/shakedown/internal/kube"
)

// Request says which programs a sandbox should run.
type Request struct {
	// Karpenter is a tag, an executable or a source checkout, and KubeVirt a series or a tag. Empty means the default.
	Karpenter, KubeVirt string
	// Overrides maps programs to executables that replace the pinned builds.
	Overrides map[string]string
	// HasControlPlane leaves out etcd, and all of Kubernetes but kubectl.
	HasControlPlane bool
	// WithoutKubectl and WithoutKubeVirt leave out what no spec of a run needs.
	WithoutKubectl, WithoutKubeVirt bool
}

// Programs says where everything that a sandbox runs and installs can be found.
type Programs struct {
	Paths             map[Program]string
	Versions          map[string]string
	KarpenterCRDs     string
	KubeVirtManifests string
	// KubeVirt is the release of the manifests and the images, also if a program is replaced.
	KubeVirt kube.VirtRelease
}

// Validate finds a bad version or path without building anything.
func (r Request) Validate() error {
	names := []string{string(KubeOVNController)}
	for _, p := range []pin{etcdPin, kubernetesPin, kubeVirtPin(defaultKubeVirt())} {
		for program := range p.packages {
			names = append(names, string(program))
		}
	}
	slices.Sort(names)
	for _, program := range slices.Sorted(maps.Keys(r.Overrides)) {
		if !slices.Contains(names, program) {
			return fmt.Errorf("unknown program %q: choose from %s, or use --karpenter", program, strings.Join(names, ", "))
		}
		if err := checkExecutable(r.Overrides[program]); err != nil {
			return fmt.Errorf("program %s: %w", program, err)
		}
	}
	if _, err := ParseKubeVirt(r.KubeVirt); err != nil {
		return fmt.Errorf("--kubevirt: %w", err)
	}
	_, err := locateKarpenter(r.Karpenter)
	return err
}

func checkExecutable(path string) error {
	info, err := os.Stat(path)
	switch {
	case os.IsNotExist(err):
		return fmt.Errorf("%s does not exist", path)
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
		return fmt.Errorf("%s is not an executable file", path)
	}
	return nil
}

// Resolve builds whatever is neither cached nor overridden.
func Resolve(ctx context.Context, request Request, progress io.Writer) (*Programs, error) {
	if dir := os.Getenv("SHAKEDOWN_KUBERNETES"); dir != "" {
		request.Overrides = lo.Assign(lo.MapEntries(kubernetesPin.packages, func(program Program, _ string) (string, string) {
			return string(program), filepath.Join(dir, string(program))
		}), request.Overrides)
	}
	if err := request.Validate(); err != nil {
		return nil, err
	}
	store, err := openCache(progress)
	if err != nil {
		return nil, err
	}
	release, _ := ParseKubeVirt(request.KubeVirt) // Both are valid.
	karpenter, _ := locateKarpenter(request.Karpenter)
	kubeVirt, programs := kubeVirtPin(release), &store.programs
	// A tag that the proxy lacks shows before any long build.
	for _, p := range []pin{kubeVirt, karpenterPin(cmp.Or(karpenter.version, DefaultKarpenter))} {
		if _, _, err := store.moduleFiles(ctx, p); err != nil {
			return nil, err
		}
	}
	programs.KubeVirt = kube.VirtRelease(release)
	programs.Versions = map[string]string{
		"etcd": EtcdVersion, "kubernetes": KubernetesVersion, "kubevirt": release,
	}
	etcd, kubernetes := etcdPin, kubernetesPin
	if request.HasControlPlane {
		etcd.packages, kubernetes.packages = nil, map[Program]string{Kubectl: kubernetes.packages[Kubectl]}
		delete(programs.Versions, string(Etcd))
	}
	if request.WithoutKubectl {
		kubernetes.packages = lo.OmitByKeys(kubernetes.packages, []Program{Kubectl})
	}
	if request.WithoutKubeVirt {
		kubeVirt.packages = nil
	}
	store.expectBuilds(ctx, request.Overrides, etcd, kubernetes, kubeVirt)
	if karpenter.version != "" {
		store.expectBuilds(ctx, nil, karpenterPin(karpenter.version))
	}
	// etcd goes alone, so that the standard library is compiled once. After it, a second build
	// uses the cores while the first downloads or links.
	if err := store.resolvePin(ctx, etcd, request.Overrides); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	group.Go(func() error { return store.resolvePin(ctx, kubernetes, request.Overrides) })
	group.Go(func() error { return store.resolveKarpenter(ctx, request.Karpenter) })
	group.Go(func() (err error) {
		if err = store.resolvePin(ctx, kubeVirt, request.Overrides); err == nil && !request.WithoutKubeVirt {
			programs.KubeVirtManifests, err = store.ensure(ctx, kubeVirt, kubeVirt.manifestsProduct())
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	replaced := func(program Program) bool { return request.Overrides[string(program)] != "" && program != Kubectl }
	for name, p := range map[string]pin{"kubernetes": kubernetes, "kubevirt": kubeVirt} {
		// A policy that asks for a release must not be met by a mixture.
		if slices.ContainsFunc(lo.Keys(p.packages), replaced) {
			programs.Versions[name] += "+custom"
		}
	}
	return programs, nil
}

func (c *cache) expectBuilds(ctx context.Context, overrides map[string]string, all ...pin) {
	for _, p := range all {
		// A pin that cannot be read says so when it is built.
		goMod, goSum, _ := c.moduleFiles(ctx, p)
		for program := range p.packages {
			if !exists(filepath.Join(c.folderOf(p, goMod, goSum), string(program))) && overrides[string(program)] == "" {
				c.forecast.expect(program)
			}
		}
	}
}

func (c *cache) resolvePin(ctx context.Context, p pin, overrides map[string]string) (err error) {
	for _, program := range slices.Sorted(maps.Keys(p.packages)) {
		path, version := overrides[string(program)], ""
		if path == "" {
			path, err = c.ensure(ctx, p, p.programProduct(program))
		} else {
			version = "custom"
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return err
		}
		c.note(program, path, version)
	}
	return nil
}

func (c *cache) note(program Program, path, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.programs.Paths[program] = path; version != "" {
		c.programs.Versions[string(program)] = version
	}
}

// ResolveNode builds the programs of a kind node.
// BaseFiles is a tar archive of the files that kind puts into its base image.
func ResolveNode(ctx context.Context, progress io.Writer) (paths map[Program]string, baseFiles string, err error) {
	store, err := openCache(progress)
	if err != nil {
		return nil, "", err
	}
	for _, p := range []pin{etcdPin, kubernetesPin, nodePin} {
		if err := store.resolvePin(ctx, p, nil); err != nil {
			return nil, "", err
		}
	}
	baseFiles, err = store.ensure(ctx, nodePin, product{"kind-" + KindVersion + "-files.tar", (*job).kindFiles})
	return store.programs.Paths, baseFiles, err
}

func (j *job) kindFiles(output string) error {
	dir, err := j.list("{{.Module.Dir}}", "sigs.k8s.io/kind")
	if err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(dir+"/images/base/files")), archive.Close(), file.Close())
}
