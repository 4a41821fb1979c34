package upstream

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

// serveRelease exports a cache in which each program prints its name. The test is left with an empty cache, and no Go.
func serveRelease(t *testing.T) (dir string, server *httptest.Server) {
	t.Helper()
	g, dir := NewWithT(t), t.TempDir()
	for _, name := range []string{"PATH", "SHAKEDOWN_CACHE"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("SHAKEDOWN_KUBERNETES", "")
	store := lo.Must(openCache(io.Discard))
	for _, p := range []pin{etcdPin, kubernetesPin, karpenterPin(DefaultKarpenter), kubeVirtPin(defaultKubeVirt())} {
		goMod, goSum := lo.Must2(store.moduleFiles(t.Context(), p))
		folder := store.folderOf(p, goMod, goSum)
		g.Expect(os.MkdirAll(folder, 0o750)).To(Succeed())
		for _, one := range p.products() {
			g.Expect(os.WriteFile(filepath.Join(folder, one.name), []byte("#!/bin/sh\necho "+one.name), 0o600)).To(Succeed())
		}
	}
	g.Expect(Export(t.Context(), store.goos+"/"+store.goarch, dir, io.Discard)).To(Succeed())
	server = httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	t.Setenv("SHAKEDOWN_RELEASE", server.URL+"/")
	t.Setenv("SHAKEDOWN_CACHE", t.TempDir())
	return dir, server
}

func TestAReleasesProgramsNeedNoGoAndComeOnce(t *testing.T) {
	g := NewWithT(t)
	_, server := serveRelease(t)
	for range 2 {
		programs, err := Resolve(t.Context(), Request{}, io.Discard)
		g.Expect(programs, err).To(HaveField("Paths", HaveLen(8)))
		for program, path := range programs.Paths {
			g.Expect(exec.Command(path).Output()).To(BeEquivalentTo(program + "\n"))
		}
		g.Expect(programs.KubeVirtManifests).To(BeARegularFile())
		server.Close()
	}
}

func TestOnlyWhatIsAskedForIsFetched(t *testing.T) {
	serveRelease(t)
	var progress strings.Builder
	g := NewWithT(t)
	g.Expect(Resolve(t.Context(), Request{WithoutKubectl: true, WithoutKubeVirt: true}, &progress)).
		To(HaveField("Paths", HaveLen(5)))
	g.Expect(progress.String()).
		To(And(ContainSubstring("downloading karpenter"), Not(MatchRegexp("kubectl|KubeVirt|building"))))
}

func TestADownloadThatFailsItsChecksumIsNeverKept(t *testing.T) {
	g := NewWithT(t)
	dir, _ := serveRelease(t)
	etcd, kubectl := lo.Must(filepath.Glob(dir+"/*_etcd.gz")), lo.Must(filepath.Glob(dir+"/*_kubectl.gz"))
	g.Expect(os.Rename(kubectl[0], etcd[0])).To(Succeed())
	for range 2 {
		g.Expect(Resolve(t.Context(), Request{}, io.Discard)).Error().
			To(MatchError(MatchRegexp(`downloading etcd .*_etcd.gz has the checksum \w+, and the release's programs.txt says`)))
	}
}

func TestWhatAReleaseCannotGiveIsBuilt(t *testing.T) {
	g := NewWithT(t)
	dir, server := serveRelease(t)
	var progress strings.Builder
	g.Expect(Resolve(t.Context(), Request{Karpenter: "v1.6.2"}, &progress)).Error().
		To(MatchError(ContainSubstring("building karpenter (Karpenter v1.6.2): the go command is not on the PATH")))
	g.Expect(progress.String()).To(ContainSubstring("karpenter cannot be downloaded: the release does not have it"))

	t.Setenv("SHAKEDOWN_CACHE", t.TempDir())
	g.Expect(os.Remove(lo.Must(filepath.Glob(dir + "/*_etcd.gz"))[0])).To(Succeed())
	g.Expect(Resolve(t.Context(), Request{}, &progress)).Error().To(MatchError(ContainSubstring("building etcd")))
	g.Expect(progress.String()).To(ContainSubstring("_etcd.gz answers 404"))

	t.Setenv("SHAKEDOWN_RELEASE", strings.Replace(server.URL, "//", "//me:hunter2@", 1)+"/elsewhere")
	g.Expect(Resolve(t.Context(), Request{}, &progress)).Error().To(MatchError(ContainSubstring("building etcd")))
	g.Expect(progress.String()).To(And(ContainSubstring("programs.txt answers 404"), Not(ContainSubstring("hunter2"))))
}

func TestAReleaseThatIsNoURLIsRefused(t *testing.T) {
	for _, mistake := range []string{"v1.2.3", "mirror.example/v1.2.3", "/srv/releases", "None"} {
		t.Setenv("SHAKEDOWN_RELEASE", mistake)
		NewWithT(t).Expect(Resolve(t.Context(), Request{}, io.Discard)).Error().
			To(MatchError(ContainSubstring("SHAKEDOWN_RELEASE must be")), mistake)
	}
}

func TestTheBuildsSayHowLongTheyHaveLeft(t *testing.T) {
	g := NewWithT(t)
	f := &buildForecast{
		began: time.Now().Add(-time.Minute), left: map[Program]time.Duration{Etcd: 2 * time.Minute, Kubectl: 8 * time.Minute},
	}
	g.Expect(f.timeLeft()).To(Equal("; about 9 minutes of building left"))
	f.end(Etcd)
	g.Expect(f.timeLeft()).To(Equal("; about 4 minutes of building left"), "at twice the speed")
	f.began = f.began.Add(-time.Hour)
	g.Expect(f.timeLeft()).To(BeEmpty())
}
