package sandbox

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type crds []*extv1.CustomResourceDefinition

// crds leaves out what only costs: the API server holds each schema several times.
func (m manifests) crds() (all crds, err error) {
	for _, object := range m.ofKind("CustomResourceDefinition") {
		crd := &extv1.CustomResourceDefinition{}
		if err := convert(object.Object, crd); err != nil {
			return nil, fmt.Errorf("CustomResourceDefinition %s: %w", object.GetName(), err)
		}
		for _, version := range crd.Spec.Versions {
			switch {
			case version.Schema == nil:
			// The CSI stand-in takes no snapshots.
			case version.Deprecated && !version.Storage, crd.Spec.Names.Kind == "VirtualMachineSnapshotContent":
				version.Schema.OpenAPIV3Schema = &extv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
			default:
				dropDescriptions(version.Schema.OpenAPIV3Schema)
			}
		}
		all = append(all, crd)
	}
	return all, nil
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

func (all crds) create(ctx context.Context, access *rest.Config) error {
	access = rest.CopyConfig(access)
	access.ContentType = runtime.ContentTypeProtobuf
	api, err := extclient.NewForConfig(access)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, crd := range all {
		group.Go(func() error {
			if _, err := api.CustomResourceDefinitions().Create(ctx, crd, metav1.CreateOptions{}); err != nil {
				return fmt.Errorf("CustomResourceDefinition %s: %w", crd.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// awaitDiscovery returns when the controllers would find all of them, which is after they are established.
func (all crds) awaitDiscovery(ctx context.Context, access *rest.Config) error {
	api, err := discovery.NewDiscoveryClientForConfig(access)
	if err != nil {
		return err
	}
	return probe(ctx, func(context.Context) error {
		_, lists, _, err := api.GroupsAndMaybeResources()
		if err != nil {
			return err
		}
		missing := sets.New[string]()
		for _, crd := range all {
			missing.Insert(crd.Name)
		}
		for version, list := range lists {
			for _, resource := range list.APIResources {
				missing.Delete(schema.GroupResource{Group: version.Group, Resource: resource.Name}.String())
			}
		}
		if missing.Len() > 0 {
			return fmt.Errorf("%v are not served", sets.List(missing))
		}
		return nil
	})
}

// warm has the API server start its cache of each kind. It tells whoever watches before that to wait a second.
func (all crds) warm(ctx context.Context, c client.Reader) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, crd := range all {
		group.Go(func() error {
			version, err := apihelpers.GetCRDStorageVersion(crd)
			none := &metav1.PartialObjectMetadataList{}
			none.APIVersion, none.Kind = crd.Spec.Group+"/"+version, crd.Spec.Names.Kind
			return errors.Join(err, c.List(ctx, none, client.Limit(1)))
		})
	}
	return group.Wait()
}
