package sandbox

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	watchtools "k8s.io/client-go/tools/watch"
)

// createCRDs returns when all are established. They are most of a start's work, so they go as protobuf.
func (s installer) createCRDs(ctx context.Context, all manifests) error {
	access := rest.CopyConfig(s.admin)
	access.ContentType = runtime.ContentTypeProtobuf
	api, err := extclient.NewForConfig(access)
	if err != nil {
		return err
	}
	changes, err := api.CustomResourceDefinitions().Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer changes.Stop()
	group, ctx := errgroup.WithContext(ctx)
	waiting := sets.New[string]()
	for _, object := range all {
		waiting.Insert(object.GetName())
		group.Go(func() error {
			crd := &extv1.CustomResourceDefinition{}
			err := convert(object.Object, crd)
			if err == nil {
				for _, version := range crd.Spec.Versions {
					if version.Schema != nil {
						dropDescriptions(version.Schema.OpenAPIV3Schema)
					}
				}
				_, err = api.CustomResourceDefinitions().Create(ctx, crd, metav1.CreateOptions{})
			}
			if err != nil {
				return fmt.Errorf("CustomResourceDefinition %s: %w", object.GetName(), err)
			}
			return nil
		})
	}
	group.Go(func() error {
		_, err := watchtools.UntilWithoutRetry(ctx, changes, func(change watch.Event) (bool, error) {
			crd, ok := change.Object.(*extv1.CustomResourceDefinition)
			if ok && apihelpers.IsCRDConditionTrue(crd, extv1.Established) {
				waiting.Delete(crd.Name)
			}
			return waiting.Len() == 0, nil
		})
		if err != nil {
			return fmt.Errorf("%v are not established: %w", sets.List(waiting), err)
		}
		return nil
	})
	return group.Wait()
}

// dropDescriptions takes out most of a schema's bytes, which only `kubectl explain` would show.
func dropDescriptions(schema *extv1.JSONSchemaProps) {
	if schema == nil {
		return
	}
	schema.Description = ""
	for name, property := range schema.Properties {
		dropDescriptions(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		dropDescriptions(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil {
		dropDescriptions(schema.AdditionalProperties.Schema)
	}
}
