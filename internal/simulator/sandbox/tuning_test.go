package sandbox

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/kube"
)

func TestOnlyABurstOnABuiltInSetupLosesThePoolsLimits(t *testing.T) {
	g := NewWithT(t)
	pools := func(burst Burst, name string) manifests {
		setup, err := fixtures.BuiltInSetup(fixtures.Recommended)
		g.Expect(err).NotTo(HaveOccurred())
		objects, err := kube.DecodeManifests(setup.Manifests)
		g.Expect(err).NotTo(HaveOccurred())
		return burst.pools(name, objects)
	}
	burst, limited := Burst{Pods: 8000, VMs: true}, HaveField("Object", HaveKeyWithValue("spec", HaveKey("limits")))
	g.Expect(pools(burst, fixtures.Recommended)).To(And(HaveLen(2), Not(ContainElement(limited))))
	g.Expect(pools(burst, "./recommended")).To(ContainElement(limited))
	g.Expect(pools(Burst{}, fixtures.Recommended)).To(ContainElement(limited))
}
