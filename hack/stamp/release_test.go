package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/chart/loader"
	"sigs.k8s.io/yaml"
)

// TestMain is also the stamp that the scripts run.
func TestMain(m *testing.M) {
	if os.Getenv("AS_STAMP") != "" {
		main()
		return
	}
	m.Run()
}

// Compiling for a platform takes minutes, so a program here is a script that names its own.
const (
	fakeGo = `#!/bin/sh
[ "$1" = list ] && exec echo module
[ "$2" = ./hack/programs ] && shift 2 && exec echo "$*" >"$1/programs.txt"
[ "$1" = run ] && shift 2 && AS_STAMP=1 exec "$STAMP" "$@"
echo "$*" >built
while [ "$1" != -o ]; do shift; done
printf '#!/bin/sh\necho %s\n' "$GOOS/$GOARCH" >"$2" && chmod +x "$2"
`
	fakeDocker = "#!/bin/sh\necho \"$(bin/linux/shakedown): $*\"\n"
)

// A checkout has what a release is made from.
type checkout struct {
	*WithT
	dir, repository string
}

func newCheckout(t *testing.T, repository string) checkout {
	t.Helper()
	c := checkout{NewWithT(t), t.TempDir(), repository}
	for _, folder := range []string{"hack", "deploy", "docs"} {
		c.Expect(os.CopyFS(filepath.Join(c.dir, folder), os.DirFS("../../"+folder))).To(Succeed())
	}
	c.write(map[string]string{"LICENSE": "", "README.md": "", "tools/go": fakeGo, "tools/docker": fakeDocker})
	return c
}

func (c checkout) write(files map[string]string) {
	for name, content := range files {
		c.Expect(os.MkdirAll(filepath.Join(c.dir, path.Dir(name)), 0o755)).To(Succeed())
		c.Expect(os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o755)).To(Succeed())
	}
}

func (c checkout) run(script string) (string, error) {
	self, _ := os.Executable()
	shell := exec.Command("bash", "-ec", script)
	shell.Dir, shell.Env = c.dir, append(os.Environ(), "GITHUB_REPOSITORY="+c.repository, "LDFLAGS=", "STAMP="+self,
		"PATH="+filepath.Join(c.dir, "tools")+":"+os.Getenv("PATH"))
	out, err := shell.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return string(out), nil
}

const release = "hack/release.sh v1.2.3 linux/amd64 linux/arm64 darwin/arm64"

func TestAReleaseIsNamedAfterItsRepository(t *testing.T) {
	const image, archive = "ghcr.io/acme/vm-checks", "shakedown_v1.2.3_darwin_arm64"
	c := newCheckout(t, "Acme/VM-Checks")
	c.Expect(c.run(release + "; cd dist; shasum -c checksums.txt")).To(ContainSubstring("shakedown.yaml: OK"))
	c.Expect(c.run("tar xf dist/" + archive + ".*; cd " + archive + "; ./kubectl-shakedown; cat deploy/watch.yaml")).
		To(And(HavePrefix("darwin/arm64\n"), ContainSubstring("image: "+image+":v1.2.3\n")))
	c.Expect(c.run("cat deploy/watch.yaml")).NotTo(ContainSubstring(image), "The checkout was changed.")
	c.Expect(c.run("cat built dist/programs.txt dist/checksums.txt")).To(And(
		ContainSubstring("upstream.releaseURL=https://github.com/Acme/VM-Checks/releases/download/v1.2.3 "),
		ContainSubstring("dist linux/amd64 linux/arm64 darwin/arm64\n"), ContainSubstring("  programs.txt\n")))

	pushes, err := c.run("hack/release-image.sh v1.2.3")
	c.Expect(strings.Split(strings.TrimSpace(pushes), "\n"), err).To(HaveExactElements(
		HavePrefix("linux/amd64: buildx build --push --platform linux/amd64 --tag "+image+":v1.2.3-amd64 "),
		HavePrefix("linux/arm64: buildx build --push --platform linux/arm64 --tag "+image+":v1.2.3-arm64 "),
		HaveSuffix("create --tag %[1]s:v1.2.3 %[1]s:v1.2.3-amd64 %[1]s:v1.2.3-arm64", image)))
}

func TestKrewGetsArchivesWithoutLinks(t *testing.T) {
	c := newCheckout(t, "Acme/VM-Checks")
	var plugin struct {
		Spec struct {
			Platforms []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, SHA256, Bin string
			}
		}
	}
	manifest, err := c.run(release + "; cat dist/shakedown.yaml")
	c.Expect(yaml.Unmarshal([]byte(manifest), &plugin), err).To(Succeed())
	c.Expect(plugin.Spec.Platforms).To(HaveLen(3))
	for _, platform := range plugin.Spec.Platforms {
		folder, name := path.Split(platform.URI)
		c.Expect(folder).To(Equal("https://github.com/Acme/VM-Checks/releases/download/v1.2.3/"))
		content, err := os.ReadFile(filepath.Join(c.dir, "dist", name))
		c.Expect(fmt.Sprintf("%x", sha256.Sum256(content)), err).To(Equal(platform.SHA256))
		c.Expect(c.run("tar -tvzf dist/" + name)).To(And(ContainSubstring(" LICENSE\n"), Not(MatchRegexp(`(?m)^[^-d]`))))
		c.Expect(c.run("tar -xzf dist/" + name + "; ./" + platform.Bin)).
			To(Equal(platform.Selector.MatchLabels.OS + "/" + platform.Selector.MatchLabels.Arch + "\n"))
	}
}

func TestTheChartPointsAtTheReleasedImage(t *testing.T) {
	c := newCheckout(t, "Acme/VM-Checks")
	c.Expect(os.RemoveAll(filepath.Join(c.dir, "deploy/chart"))).To(Succeed())
	c.write(map[string]string{"deploy/chart/Chart.yaml": "apiVersion: v2\nname: shakedown\nversion: 0.0.0\n"})
	for before, after := range map[string]string{
		`{repository: shakedown, tag: ""}`: "{repository: ghcr.io/acme/vm-checks, tag: v1.2.3}",
		`""`:                               "ghcr.io/acme/vm-checks:v1.2.3",
	} {
		c.write(map[string]string{"deploy/chart/values.yaml": "# What runs.\nimage: " + before})
		c.Expect(c.run(release + "; tar -xzOf dist/shakedown-1.2.3.tgz shakedown/values.yaml")).
			To(And(HavePrefix("# What runs."), MatchYAML("image: "+after)))
		c.Expect(loader.Load(filepath.Join(c.dir, "dist/shakedown-1.2.3.tgz"))).To(HaveField("Metadata.AppVersion", "v1.2.3"))
	}

	c.write(map[string]string{"deploy/chart/values.yaml": "image: {name: shakedown}\n"})
	c.Expect(c.run(release)).Error().To(MatchError(ContainSubstring("lacks image.repository")))
}

func TestNothingIsReleasedUnderANameThatIsWrong(t *testing.T) {
	c := newCheckout(t, "")
	c.Expect(c.run("hack/release.sh 267b203-dirty linux/amd64 2>/dev/null; ls dist")).
		To(Equal("checksums.txt\nprograms.txt\nshakedown_267b203-dirty_linux_amd64.tar.gz\n"))
	c.Expect(c.run("hack/release-image.sh v1.2.3")).Error().To(MatchError(ContainSubstring("GITHUB_REPOSITORY must")))
	for repository, cause := range map[string]string{
		"Shakedown/shakedown": "somebody else's", "acme": "OWNER/NAME", "a/b: c": "OWNER/NAME", "a/.b": "would not take",
	} {
		c.repository = repository
		c.Expect(c.run(release)).Error().To(MatchError(ContainSubstring(cause)))
	}
	c.repository = "acme/shakedown"
	c.Expect(c.run("hack/release.sh 267b203 linux/amd64")).Error().To(MatchError(ContainSubstring("such as v1.2.3")))
	c.Expect(c.run("hack/release-image.sh v1.2.3")).Error().To(MatchError(ContainSubstring("make release first")))
}

// The module's path is only a name. What is fetched from there is somebody else's.
func TestNoInstructionSendsAUserToTheAccountShakedown(t *testing.T) {
	g, foreign := NewWithT(t), regexp.MustCompile(`(?i)(github\.com[/:]|ghcr\.io/|uses: *)shakedown/`)
	for _, pattern := range []string{"*.md", "action.yaml", "docs/*.md", "deploy/*.yaml", ".github/workflows/*"} {
		paths, err := filepath.Glob("../../" + pattern)
		g.Expect(paths, err).NotTo(BeEmpty())
		for _, file := range paths {
			content, err := os.ReadFile(file)
			g.Expect(foreign.FindString(string(content)), err).To(BeEmpty(), file)
		}
	}
}
