package upstream

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/mod/modfile"
)

// One that differs has all of Kubernetes' libraries compiled twice in a first run.
func TestTheDefaultKarpenterHasOurVersionsOfWhatClientGoNeeds(t *testing.T) {
	versions := func(goMod []byte) map[string]string {
		return lo.SliceToMap(lo.Must(modfile.Parse("go.mod", goMod, nil)).Require, func(r *modfile.Require) (string, string) {
			return r.Mod.Path, r.Mod.Version
		})
	}
	ours := versions(lo.Must(os.ReadFile("../../../go.mod")))
	theirs := versions(lo.Must(pins.ReadFile("pins/karpenter-" + DefaultKarpenter + ".mod")))
	for _, module := range []string{
		"k8s.io/api", "k8s.io/client-go", "k8s.io/klog/v2", "k8s.io/kube-openapi", "k8s.io/utils", "golang.org/x/net",
		"golang.org/x/sys", "golang.org/x/text", "google.golang.org/protobuf", "go.yaml.in/yaml/v3",
	} {
		NewWithT(t).Expect(theirs).To(HaveKeyWithValue(module, ours[module]))
	}
}

func TestManifestsOfAnotherPrinterAreNotReused(t *testing.T) {
	c, p := &cache{}, kubeVirtPin("v1.8.0")
	before := c.folderOf(p, nil, nil)
	p.printer += "\n"
	NewWithT(t).Expect(c.folderOf(p, nil, nil)).NotTo(Equal(before))
}
