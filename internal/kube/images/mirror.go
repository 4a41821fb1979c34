package images

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// scheme is what CDI wants before an image.
	scheme     = "docker://"
	pullSecret = "shakedown-pull"
)

// Mirror is where a cluster's owner has a run's images. The zero value changes nothing.
type Mirror struct {
	Set
	// DiskSource is the URL from which disks are filled, if that is not a guest's image.
	DiskSource string
}

// Supply gives an object that is about to be made the owner's images, and makes the Secrets with which they are pulled
// in its namespace. The logins come from the caller's machine, so a run needs no right to read any Secret.
func (m Mirror) Supply(ctx context.Context, api client.Writer, object client.Object) error {
	secrets, err := m.Adapt(object)
	for _, secret := range secrets {
		secret.Namespace = object.GetNamespace()
		if err := client.IgnoreAlreadyExists(api.Create(ctx, secret)); err != nil {
			return fmt.Errorf("making Secret %s: %w", secret.Name, err)
		}
	}
	return err
}

// Adapt is the part of Supply that changes the object. It returns the Secrets that this then names.
func (m Mirror) Adapt(object client.Object) ([]*corev1.Secret, error) {
	if m == (Mirror{}) {
		return nil, nil
	}
	logins, err := m.logins()
	if err != nil {
		return nil, err
	}
	a := adapter{Set: m.Set, logins: logins, secrets: map[string]*corev1.Secret{}}
	a.visit(reflect.ValueOf(object))
	return lo.Values(a.secrets), nil
}

type adapter struct {
	Set
	logins  map[string]login
	secrets map[string]*corev1.Secret
}

// visit goes by type, so that a new kind of workload needs no change here.
func (a adapter) visit(value reflect.Value) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			a.visit(value.Index(i))
		}
	case reflect.Struct:
		switch part := value.Addr().Interface().(type) {
		case *corev1.PodSpec:
			a.adaptPod(part)
		case *virtv1.ContainerDiskSource:
			if part.Image = a.For(part.Image); a.private(part.Image) && part.ImagePullSecret == "" {
				part.ImagePullSecret = a.forKubelet()
			}
		case *cdiv1.DataVolumeSourceRegistry:
			a.adaptImport(part)
		default:
			for field, inner := range value.Fields() {
				if field.IsExported() {
					a.visit(inner)
				}
			}
		}
	}
}

func (a adapter) adaptPod(pod *corev1.PodSpec) {
	own := corev1.LocalObjectReference{Name: pullSecret}
	for _, container := range slices.Concat(lo.ToSlicePtr(pod.InitContainers), lo.ToSlicePtr(pod.Containers)) {
		if container.Image = a.For(container.Image); a.private(container.Image) {
			a.forKubelet()
			pod.ImagePullSecrets = lo.Union(pod.ImagePullSecrets, []corev1.LocalObjectReference{own})
		}
	}
}

func (a adapter) adaptImport(source *cdiv1.DataVolumeSourceRegistry) {
	image, found := strings.CutPrefix(lo.FromPtr(source.URL), scheme)
	if !found {
		return
	}
	image = a.For(image)
	source.URL = new(scheme + image)
	if !a.private(image) || lo.FromPtr(source.PullMethod) == cdiv1.RegistryPullNode {
		return
	}
	// CDI's importer pulls by itself, and takes a login in a form of its own.
	registry := registryOf(image)
	name := fmt.Sprintf("shakedown-import-%.4x", sha256.Sum256([]byte(registry)))
	if given := lo.FromPtr(source.SecretRef); given == "" || given == name {
		source.SecretRef = &name
		a.need(name, corev1.SecretTypeOpaque, map[string][]byte{
			"accessKeyId": []byte(a.logins[registry].Username), "secretKey": []byte(a.logins[registry].Password),
		})
	}
}

func (a adapter) private(image string) bool { return lo.HasKey(a.logins, registryOf(image)) }

func (a adapter) forKubelet() string {
	content := lo.Must(json.Marshal(authFile{a.logins})) // It has only strings.
	a.need(pullSecret, corev1.SecretTypeDockerConfigJson, map[string][]byte{corev1.DockerConfigJsonKey: content})
	return pullSecret
}

func (a adapter) need(name string, kind corev1.SecretType, data map[string][]byte) {
	a.secrets[name] = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: kind, Data: data}
}
