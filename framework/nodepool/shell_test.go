package nodepool

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/internal/kube"
)

func TestBottlerocketIsKnownBeforeANodeIsLaunched(t *testing.T) {
	g, builder := NewWithT(t), fake.NewClientBuilder()
	for name, spec := range map[string]string{
		"alias":  "{amiSelectorTerms: [{alias: bottlerocket@latest}]}",
		"family": "{amiFamily: Bottlerocket, amiSelectorTerms: [{id: ami-1}]}",
		"al2023": "{amiSelectorTerms: [{alias: al2023@latest}]}",
	} {
		class := kube.EC2NodeClass(name)
		g.Expect(yaml.Unmarshal([]byte("spec: "+spec), &class.Object)).To(Succeed())
		builder.WithObjects(class)
	}
	api := builder.Build()
	pool := func(class, schedulable string) *karpv1.NodePool {
		pool := &karpv1.NodePool{}
		pool.Spec.Template.Labels = map[string]string{kube.LabelSchedulable: schedulable}
		pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{
			Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: class,
		}
		return pool
	}
	only := func(pools ...*karpv1.NodePool) bool { return onlyBottlerocket(t.Context(), api, pools) }

	g.Expect(only(pool("alias", "true"), pool("family", "true"), pool("al2023", ""))).To(BeTrue())
	g.Expect(only(pool("alias", ""))).To(BeTrue())
	g.Expect(only(pool("alias", ""), pool("al2023", "true"))).To(BeFalse())
	g.Expect(only(pool("alias", "true"), pool("al2023", "true"))).To(BeFalse())
	g.Expect(only(pool("absent", "true"))).To(BeFalse())
}
