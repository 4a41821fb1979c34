package evidence

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/samber/lo"
)

func TestSharingChangesNoObjectOfAnyExample(t *testing.T) {
	g, one := NewWithT(t), newSharer()
	var objects []Object
	for _, path := range lo.Must(filepath.Glob("../cause/testdata/*.txtar")) {
		for _, file := range lo.Must(txtar.ParseFile(path)).Files {
			if s, err := Read([]string{"-"}, strings.NewReader(string(file.Data))); err == nil {
				objects = append(objects, s.Objects()...)
			}
		}
	}
	g.Expect(len(objects)).To(BeNumerically(">", 200))
	encode := func(object Object, _ int) string { return string(lo.Must(json.Marshal(object))) }
	before := lo.Map(objects, encode)
	for _, object := range objects {
		one.share(listed{object: object})
	}
	for i, object := range objects {
		g.Expect(encode(object, i)).To(Equal(before[i]))
	}
}

func TestReplicasShareWhatIsEqual(t *testing.T) {
	const pod = "kind: Pod\nmetadata: {name: NAME, labels: {a: b}}\n" +
		"spec: {containers: [{name: a, resources: {requests: {cpu: SIZE}}}]}\n---\n"
	sized := func(name, cpu string) string { return strings.NewReplacer("NAME", name, "SIZE", cpu).Replace(pod) }
	s, err := Read([]string{"-"}, strings.NewReader(sized("a", "1")+sized("b", "1")+sized("c", "2")))
	g, one := NewWithT(t), newSharer()
	g.Expect(s.Objects(), err).To(HaveLen(3))
	for _, pod := range s.Pods {
		one.share(listed{object: pod})
	}
	g.Expect(&s.Pods[0].Spec.Containers[0]).To(And(BeIdenticalTo(&s.Pods[1].Spec.Containers[0]),
		Not(BeIdenticalTo(&s.Pods[2].Spec.Containers[0]))))
	g.Expect(reflect.ValueOf(s.Pods[0].Labels).Pointer()).To(Equal(reflect.ValueOf(s.Pods[2].Labels).Pointer()))
}
