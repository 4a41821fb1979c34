package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// A release has the chart's documents, by KIND/NAME.
type release map[string]string

const withImage = "image: images.example/shakedown:1\n"

func renderChart(values string, apis ...string) (release, error) {
	chart, err := loader.Load("../../deploy/chart")
	if err != nil {
		return nil, err
	}
	given, err := chartutil.ReadValues([]byte(values))
	if err != nil {
		return nil, err
	}
	top, err := chartutil.ToRenderValues(chart, given,
		chartutil.ReleaseOptions{Name: "shakedown", Namespace: "monitoring"},
		&chartutil.Capabilities{KubeVersion: chartutil.KubeVersion{Version: "v1.34.1-eks-1"}, APIVersions: apis})
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(chart, top)
	all := release{}
	for _, file := range files {
		for document := range strings.SplitSeq(file, "\n---\n") {
			var head metav1.PartialObjectMetadata
			if err := yaml.Unmarshal([]byte(document), &head); err != nil {
				return nil, err
			} else if head.Kind != "" {
				all[head.Kind+"/"+head.Name] = document
			}
		}
	}
	return all, err
}

func installed(tb testing.TB, values string, apis ...string) release {
	tb.Helper()
	all, err := renderChart(withImage+values, apis...)
	NewWithT(tb).Expect(err).NotTo(HaveOccurred())
	return all
}

func parsed[Object any](tb testing.TB, document string) (object Object) {
	tb.Helper()
	NewWithT(tb).Expect(document).NotTo(BeEmpty())
	NewWithT(tb).Expect(yaml.Unmarshal([]byte(document), &object)).To(Succeed())
	return object
}

func (u *user) write(name, content string) (path string) {
	u.tb.Helper()
	path = filepath.Join(u.dir, name)
	NewWithT(u.tb).Expect(os.MkdirAll(filepath.Dir(path), 0o750)).To(Succeed())
	NewWithT(u.tb).Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

// install has the API server check the whole release, and makes all but its workloads, which a sandbox cannot run.
func (u *user) install(kubectl string, all release) {
	u.tb.Helper()
	apply := func(documents release, flags ...string) {
		path := u.write("release.yaml", strings.Join(slices.Collect(maps.Values(documents)), "\n---\n"))
		u.expect(0, kubectl, append([]string{"apply", "--warnings-as-errors", "-f", path}, flags...)...)
	}
	u.expect(0, kubectl, "create", "namespace", "monitoring")
	u.expect(0, kubectl, "label", "namespace", "monitoring", "pod-security.kubernetes.io/warn=restricted")
	apply(all, "--dry-run=server")
	rest := maps.Clone(all)
	delete(rest, "Deployment/shakedown-watch")
	delete(rest, "PersistentVolumeClaim/shakedown-watch")
	apply(rest)
}

func TestTheChartGivesTheWatcherOnlyWhatItReads(t *testing.T) {
	g := NewWithT(t)
	shipped, err := os.ReadFile("../../deploy/read.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	reads := parsed[rbacv1.ClusterRole](t, strings.Split(string(shipped), "\n---\n")[0]).Rules
	g.Expect(reads).To(HaveEach(HaveField("Verbs", ConsistOf("list", "watch"))))
	rules := func(values string) []rbacv1.PolicyRule {
		return parsed[rbacv1.ClusterRole](t, installed(t, values)["ClusterRole/shakedown-watch"]).Rules
	}
	g.Expect(rules("watcher: {events: false}")).To(Equal(reads))
	g.Expect(rules("")).To(Equal(append(reads,
		rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"create"}, Resources: []string{"events"}})))
	g.Expect(installed(t, "")).NotTo(HaveKey(ContainSubstring("smoke")))
}

func TestTheChartFollowsThePrometheusOperator(t *testing.T) {
	g := NewWithT(t)
	type rules struct{ Groups []struct{ Name string } }
	type object struct {
		Metadata metav1.ObjectMeta
		Spec     rules
	}
	all := installed(t, "prometheus: {labels: {release: 'a: b'}}", "monitoring.coreos.com/v1")
	for _, name := range []string{"PrometheusRule/shakedown-rules", "ServiceMonitor/shakedown-watch"} {
		g.Expect(parsed[object](t, all[name]).Metadata.Labels).To(HaveKeyWithValue("release", "a: b"))
	}
	g.Expect(parsed[object](t, all["PrometheusRule/shakedown-rules"]).Spec.Groups).To(HaveLen(1))
	g.Expect(installed(t, "prometheus: {operator: true}")).To(HaveKey("ServiceMonitor/shakedown-watch"))
	g.Expect(installed(t, "")).To(And(HaveKey("ConfigMap/shakedown-rules"), Not(HaveKey(HavePrefix("ServiceMonitor")))))
}

func TestTheChartRefusesWhatWouldNotBeSafe(t *testing.T) {
	const smoke = withImage + "smoke: {enabled: true, "
	const capped = smoke + "caps: {nodes: 1, time: 1h, dollars: 5}, "
	for values, complaint := range map[string]string{
		"":                                    "set image",
		smoke + "}":                           "smoke.caps needs",
		smoke + "caps: {nodes: 1, time: 1h}}": "dollars is missing",
		smoke + "caps: {nodes: 0, time: 1h, dollars: 5}}": "nodes",
		smoke + "caps: {nodes: 1, time: 0h, dollars: 5}}": "more than zero",
		capped + "config: {caps: {nodes: 99}}}":           "not in smoke.config",
		capped + "args: [--config=/other]}":               "cannot have --config",
		withImage + "watcher: {stuckfor: 1m}":             "stuckfor",
	} {
		_, err := renderChart(values)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(complaint)), values)
	}
}

func TestTheChartHandsOnImagesSecretsAndRoles(t *testing.T) {
	g := NewWithT(t)
	all := installed(t, `
imagePullSecrets: [{name: private}]
smoke:
  enabled: true
  caps: {nodes: 2, time: 1h30m, dollars: 9.5}
  serviceAccount: {annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/smoke"}}`)
	job := parsed[batchv1.CronJob](t, all["CronJob/shakedown-smoke"]).Spec.JobTemplate.Spec.Template.Spec
	for _, pod := range []corev1.PodSpec{job, watcherPod(t, all)} {
		g.Expect(pod.ImagePullSecrets).To(ConsistOf(HaveField("Name", "private")))
		g.Expect(pod.Containers).To(ConsistOf(HaveField("Image", "images.example/shakedown:1")))
	}
	g.Expect(job.ActiveDeadlineSeconds).To(HaveValue(BeEquivalentTo(90*60 + 2400)))
	g.Expect(parsed[corev1.ServiceAccount](t, all["ServiceAccount/"+job.ServiceAccountName]).Annotations).To(HaveLen(1))
	g.Expect(parsed[corev1.ServiceAccount](t, all["ServiceAccount/shakedown-watch"]).Annotations).To(BeEmpty())
}

func watcherPod(tb testing.TB, all release) corev1.PodSpec {
	tb.Helper()
	return parsed[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](tb, all["Deployment/shakedown-watch"]).Spec.Template.Spec
}
