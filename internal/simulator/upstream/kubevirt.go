package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/mod/semver"

	"github.com/shakedown/shakedown/internal/kube"
)

// KubeVirtSeries lists the series of KubeVirt that a sandbox can run, oldest first.
func KubeVirtSeries() []string { return []string{"v1.6", "v1.7", "v1.8", "v1.9"} }

// KubeVirtVersions lists the pinned versions of KubeVirt, oldest first.
func KubeVirtVersions() []string { return []string{"v1.6.0", "v1.7.0", "v1.8.0"} }

// defaultKubeVirt is the newest pinned version that builds on this system.
func defaultKubeVirt() string { return defaultKubeVirtOn(runtime.GOOS) }

func defaultKubeVirtOn(goos string) string { return lo.Ternary(goos == "linux", "v1.8.0", "v1.7.0") }

// ParseKubeVirt turns a choice into a tag. A series stands for its first release, and empty for the default.
func ParseKubeVirt(choice string) (string, error) {
	version := "v" + strings.TrimPrefix(cmp.Or(choice, defaultKubeVirt()), "v")
	if !slices.Contains(KubeVirtSeries(), semver.MajorMinor(version)) || semver.Build(version) != "" {
		return "", fmt.Errorf("a sandbox cannot run KubeVirt %q: choose %s, or a tag of one of them",
			choice, strings.Join(KubeVirtSeries(), ", "))
	}
	if kube.VirtRelease(version).Since("v1.8") && runtime.GOOS != "linux" {
		return "", errors.New("from v1.8 on, KubeVirt's virt-api builds only on Linux")
	}
	return semver.Canonical(version), nil
}

func kubeVirtPin(version string) pin {
	p := pin{
		name: "kubevirt-" + version, title: "KubeVirt " + version, module: "kubevirt.io/kubevirt", version: version,
		printer: kubeVirtPrinter(kube.VirtRelease(version)),
	}
	p.manifests = func(j *job) ([]byte, error) { return j.runSource(p.printer) }
	if p.packages = commands(p.module, VirtAPI, VirtController); version == "v1.6.0" {
		p.name = "kubevirt" // Caches hold it under this name.
	}
	return p
}

func kubeVirtPrinter(release kube.VirtRelease) string {
	var later string
	if release.Since("v1.8") {
		later += "components.NewVirtualMachineBackupCrd, components.NewVirtualMachineBackupTrackerCrd,"
	}
	if release.Since("v1.9") {
		later += "components.NewPluginCrd,"
	}
	source := lo.Must(pins.ReadFile("pins/kubevirt-manifests.go.txt"))
	return strings.Replace(string(source), "// Those of later releases go here.", later, 1)
}

func (j *job) runSource(source string) ([]byte, error) {
	if err := os.WriteFile(filepath.Join(j.dir, "main.go"), []byte(source), 0o600); err != nil {
		return nil, err
	}
	return j.goCommand(append(append([]string{"run"}, buildFlags...), ".")...)
}
