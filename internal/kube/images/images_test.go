package images_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/kube/images"
)

var private = images.Set{
	Linux: "mirror.example/linux:1", Pause: "mirror.example/pause:1", Busybox: "open.example/busybox:1",
}

func withAuthFile(t *testing.T, content string) images.Mirror {
	t.Helper()
	mirror := images.Mirror{Set: private}
	mirror.AuthFile = filepath.Join(t.TempDir(), "auth.json")
	NewWithT(t).Expect(os.WriteFile(mirror.AuthFile, []byte(content), 0o600)).To(Succeed())
	return mirror
}

func TestEveryKindOfWorkloadGetsTheOwnersImages(t *testing.T) {
	g, anywhere := NewWithT(t), fixtures.Placement{}
	job := &batchv1.CronJob{}
	job.Spec.JobTemplate.Spec.Template.Spec.InitContainers = []corev1.Container{{Image: images.Busybox}}
	for object, wanted := range map[client.Object]string{
		fixtures.PausePod("a", anywhere, nil):                           private.Pause,
		fixtures.Deployment("a", 1, anywhere):                           private.Pause,
		fixtures.PortProbe("a", anywhere, "192.0.2.1", 22):              private.Busybox,
		fixtures.LinuxVM("a"):                                           private.Linux,
		fixtures.LinuxVM("a", fixtures.BootingFrom(fixtures.Disk("a"))): "docker://" + private.Linux,
		fixtures.Disk("a"):                                              "docker://" + private.Linux,
		fixtures.Disk("a", fixtures.FromImage("own.example/a:1")):       "docker://own.example/a:1",
		job: private.Busybox,
	} {
		g.Expect(images.Mirror{Set: private}.Adapt(object)).To(BeEmpty())
		g.Expect(yaml.Marshal(object)).
			To(And(ContainSubstring(": "+wanted+"\n"), Not(MatchRegexp(`quay\.io|k8s\.io/|[sS]ecret`))))
	}
}

func TestOnlyTheLoginsOfTheNamedRegistriesReachTheCluster(t *testing.T) {
	g, api := NewWithT(t), fake.NewClientBuilder().Build()
	mirror := withAuthFile(t, `{"auths": {"everyday.example": {"username": "me", "password": "other"},
		"https://mirror.example/v2/": {"auth": "`+base64.StdEncoding.EncodeToString([]byte("robot:pass:word"))+`"}}}`)
	g.Expect(mirror.Registries()).To(HaveExactElements("mirror.example"))
	pod, probe := fixtures.PausePod("a", fixtures.Placement{}, nil), fixtures.PortProbe("a", fixtures.Placement{}, "a", 22)
	vm, disk, foreign := fixtures.LinuxVM("a"), fixtures.Disk("a"), fixtures.Disk("a", fixtures.FromImage("b.example/b"))
	for _, object := range []client.Object{pod, pod, probe, vm, disk, foreign} {
		object.SetNamespace("run")
		g.Expect(mirror.Supply(t.Context(), api, object)).To(Succeed())
	}
	stored := func(name string) (secret corev1.Secret) {
		g.Expect(api.Get(t.Context(), client.ObjectKey{Namespace: "run", Name: name}, &secret)).To(Succeed())
		return secret
	}

	g.Expect(pod.Spec.ImagePullSecrets).To(HaveLen(1))
	forKubelet := stored(pod.Spec.ImagePullSecrets[0].Name)
	g.Expect(forKubelet.Type).To(Equal(corev1.SecretTypeDockerConfigJson))
	g.Expect(forKubelet.Data[corev1.DockerConfigJsonKey]).
		To(And(ContainSubstring(`"mirror.example":{"username":"robot"`), Not(ContainSubstring("everyday"))))
	g.Expect(vm.Spec.Template.Spec.Volumes[0].ContainerDisk.ImagePullSecret).To(Equal(forKubelet.Name))
	g.Expect(stored(*disk.Spec.Source.Registry.SecretRef).Data).
		To(Equal(map[string][]byte{"accessKeyId": []byte("robot"), "secretKey": []byte("pass:word")}))
	g.Expect(probe.Spec.ImagePullSecrets).To(BeEmpty())
	g.Expect(foreign.Spec.Source.Registry.SecretRef).To(BeNil(), "CDI would send the login to another registry.")
}

func TestAnAuthFileOfNoUseIsRefusedWithoutBeingQuoted(t *testing.T) {
	g := NewWithT(t)
	for content, cause := range map[string]string{
		`hunter2`: "not JSON",
		`{"auths": {"b.example": {"username": "a", "password": "hunter2"}}}`: "no login for mirror.example or open.example",
		`{"auths": {"mirror.example": {}}, "credsStore": "desktop"}`:         "credential helper",
		`{"auths": {"mirror.example": {"auth": "hunter2"}}}`:                 "lacks a user or a password",
		`{"auths": {"mirror.example/a": {"username": "a", "password": "hunter2"},
			"mirror.example/b": {"username": "b", "password": "hunter2"}}}`: "two logins for mirror.example",
	} {
		g.Expect(withAuthFile(t, content).Registries()).Error().
			To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("hunter2")))))
	}
	missing := images.Mirror{Set: images.Set{AuthFile: filepath.Join(t.TempDir(), "none")}}
	g.Expect(missing.Registries()).Error().To(MatchError(ContainSubstring("names no image")))
	missing.DiskSource = "docker://mirror.example/disk"
	g.Expect(missing.Registries()).Error().To(MatchError(os.ErrNotExist))
}

func TestDockerHubIsKnownByAllItsNames(t *testing.T) {
	mirror := withAuthFile(t, `{"auths": {"https://index.docker.io/v1/": {"username": "a", "password": "b"}}}`)
	mirror.Linux = "team/linux:1"
	NewWithT(t).Expect(mirror.Registries()).To(HaveExactElements("docker.io"))
}

func TestTheDefaultsArePinnedAndNotOnDockerHub(t *testing.T) {
	for _, image := range (images.Set{}).List() {
		NewWithT(t).Expect(image.Reference).To(MatchRegexp(`^(quay\.io|registry\.k8s\.io)/.+:v?\d+\.\d+\.\d+`))
	}
}
