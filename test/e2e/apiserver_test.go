package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// A bareCluster is etcd and the API server alone, so that nothing changes unless a test changes it.
type bareCluster struct {
	*user
	plane *envtest.ControlPlane
	// reader has the rights of deploy/read.yaml, and login is its kubeconfig.
	reader *rest.Config
	login  string
}

func (u *user) bareCluster() *bareCluster {
	u.tb.Helper()
	g := NewWithT(u.tb)
	programs, err := upstream.Resolve(u.tb.Context(), upstream.Request{}, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	const patience = 3 * time.Minute
	c := &bareCluster{user: u, plane: &envtest.ControlPlane{
		Etcd:        &envtest.Etcd{Path: programs.Paths[upstream.Etcd], StartTimeout: patience},
		APIServer:   &envtest.APIServer{Path: programs.Paths[upstream.APIServer], StartTimeout: patience},
		KubectlPath: programs.Paths[upstream.Kubectl],
	}}
	c.plane.APIServer.CertDir = u.tb.TempDir() // So that it keeps its certificate when it starts again.
	c.plane.APIServer.Configure().Set("bind-address", "127.0.0.1").Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").Set("shutdown-watch-termination-grace-period", "1s").
		Set("audit-log-path", filepath.Join(u.dir, "audit.log")).
		Set("audit-policy-file", u.write("audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [list], users: [reader]}]`))
	u.tb.Cleanup(func() { _ = c.plane.Stop() }) // What does not stop in time is killed.
	g.Expect(c.plane.Start()).To(Succeed())
	login := func(name, group string) (*rest.Config, string) {
		added, err := c.plane.AddUser(envtest.User{Name: name, Groups: []string{group}}, nil)
		g.Expect(err).NotTo(HaveOccurred())
		kubeconfig, err := added.KubeConfig()
		g.Expect(err).NotTo(HaveOccurred())
		return added.Config(), u.write(name+".kubeconfig", string(kubeconfig))
	}
	_, admin := login("admin", "system:masters")
	u.env = append(u.env, "KUBECONFIG="+admin, "KUBECACHEDIR="+filepath.Join(u.dir, "kubectl"))
	c.reader, c.login = login("reader", "shakedown-readers")
	c.kube("apply", "-f", absolute("../../deploy/read.yaml"))
	return c
}

func (c *bareCluster) kube(args ...string) {
	c.tb.Helper()
	c.expect(0, c.plane.KubectlPath, args...)
}

func (c *bareCluster) apply(manifests string) {
	c.tb.Helper()
	c.kube("apply", "-f", c.write("manifests.yaml", "---\n"+manifests))
}

// define adds a CRD that takes any object, with its status.
func (c *bareCluster) define(group, kind, scope string) {
	c.tb.Helper()
	plural := strings.ToLower(kind) + "s"
	c.apply(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: %[4]s
  names: {kind: %[3]s, plural: %[1]s}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`,
		plural, group, kind, scope))
	c.kube("wait", "--for=condition=Established", "crd/"+plural+"."+group)
}

// lists counts the reader's calls.
func (c *bareCluster) lists() int {
	c.tb.Helper()
	log, err := os.ReadFile(filepath.Join(c.dir, "audit.log"))
	NewWithT(c.tb).Expect(err).NotTo(HaveOccurred())
	return strings.Count(string(log), "\n")
}
