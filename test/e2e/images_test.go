package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/reports"
)

func TestARunPassesWhereOnlyAPrivateRegistryIsAllowed(t *testing.T) {
	t.Parallel()
	g, p, dir := NewWithT(t), newProduction(t), t.TempDir()
	before := p.state()
	usual, err := os.ReadFile(p.config)
	g.Expect(err).NotTo(HaveOccurred())
	p.config = filepath.Join(dir, "shakedown.yaml")
	g.Expect(os.WriteFile(p.config, append(usual, "images: {linux: mirror.example/cirros:1, "+
		"pause: mirror.example/pause:1, busybox: mirror.example/busybox:1, authFile: auth.json}\n"...), 0o600)).To(Succeed())
	g.Expect(p.expect(2, binary, p.run("--dry-run")...).stderr).To(ContainSubstring("images.authFile"))
	p.expect(0, binary, p.sweep("--dry-run")...)

	g.Expect(os.WriteFile(filepath.Join(dir, "auth.json"),
		[]byte(`{"auths": {"mirror.example": {"username": "robot", "password": "hunter2"}}}`), 0o600)).To(Succeed())
	g.Expect(strings.Join(strings.Fields(p.expect(0, binary, p.run("--dry-run")...).stdout), " ")).To(And(
		ContainSubstring("windows: mirror.example/cirros:1"), ContainSubstring("the login for mirror.example"),
		Not(ContainSubstring("hunter2"))))

	p.kube("apply", "-f", absolute("testdata/private-registry.yaml"))
	p.expect(0, binary,
		p.run("--label-filter=!soak", "--focus=^(windows-restart|pod-spot-only-node|linux-disk-from-no-nodes)$")...)
	g.Expect(p.record().Specs).To(And(HaveLen(3), HaveEach(HaveField("Verdict", reports.Passed))))
	inCluster, _ := p.writes()
	for _, name := range []string{"shakedown-pull", "shakedown-import-"} {
		g.Expect(inCluster).To(ContainElement(HaveField("ObjectRef.Name", HavePrefix(name))))
	}
	p.expectUntouched(before)
}
