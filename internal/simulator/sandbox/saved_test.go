package sandbox

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/shakedown/shakedown/internal/kube"
)

const twoCRDs = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachines.kubevirt.io}
spec:
  versions:
    - name: v1
      storage: true
      schema: &schema {openAPIV3Schema: {description: d, properties: {description: {description: d}}}}
    - {name: v1alpha3, deprecated: true, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachineinstancepresets.kubevirt.io}
spec:
  versions: [{name: v1alpha3, deprecated: true, storage: true, schema: {openAPIV3Schema: {required: [spec]}}}]
`

func sampleCRDs() crds {
	return lo.Must(manifests(lo.Must(kube.DecodeManifests([]byte(twoCRDs)))).crds())
}

func TestOnlyDeprecatedVersionsThatAreNotStoredLoseTheirSchema(t *testing.T) {
	g, all := NewWithT(t), sampleCRDs()
	g.Expect(all[0].Spec.Versions[0].Schema.OpenAPIV3Schema).
		To(Equal(&extv1.JSONSchemaProps{Properties: map[string]extv1.JSONSchemaProps{"description": {}}}))
	g.Expect(all[0].Spec.Versions[1].Schema.OpenAPIV3Schema.XPreserveUnknownFields).To(HaveValue(BeTrue()))
	g.Expect(all[1].Spec.Versions[0].Schema.OpenAPIV3Schema.Required).To(ConsistOf("spec"))
}

func TestASavedEtcdIsOnlyRestoredWholeAndForTheSameRelease(t *testing.T) {
	g, stored := NewWithT(t), []entry{{Key: []byte("/registry/apiextensions.k8s.io/x"), Value: []byte("y")}}
	t.Setenv("SHAKEDOWN_CACHE", t.TempDir())
	put := make(chan entry, 1)
	etcd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var argument entry
		if json.NewDecoder(r.Body).Decode(&argument) == nil && r.URL.Path == "/v3/kv/put" {
			put <- argument
		}
		_ = json.NewEncoder(w).Encode(map[string][]entry{"kvs": stored})
	}))
	defer etcd.Close()
	saved := lo.Must(newSavedEtcd(etcd.URL, "v1.34.4", sampleCRDs()))
	g.Expect(saved.restore(t.Context())).To(BeFalse())
	g.Expect(saved.save(t.Context())).To(Succeed())
	g.Expect(saved.restore(t.Context())).To(BeTrue())
	g.Expect(put).To(Receive(Equal(stored[0])))

	g.Expect(lo.Must(newSavedEtcd(etcd.URL, "v1.34.3", sampleCRDs())).restore(t.Context())).To(BeFalse())
	g.Expect(lo.Must(newSavedEtcd(etcd.URL, "v1.34.4", sampleCRDs()[:1])).restore(t.Context())).To(BeFalse())
	g.Expect(os.Truncate(saved.path, 20)).To(Succeed())
	g.Expect(saved.restore(t.Context())).To(BeFalse())
	g.Expect(put).NotTo(Receive())
}
