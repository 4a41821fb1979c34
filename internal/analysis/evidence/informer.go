package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
	"k8s.io/client-go/tools/cache"
)

// An informer lists one source and then follows it, until that fails. It is its reflector's store.
// It never starts again by itself, so that its owner knows when it is behind.
type informer struct {
	source
	collector *Collector
	sharer    *sharer
	// alive ends with the reason.
	alive context.Context
	end   context.CancelCauseFunc

	mu sync.Mutex
	// objects changes only in catchUp, once start has returned. It has the keys by which the API server sorts.
	objects map[string]listed
	// arrived has the latest news of each object, which is the zero value if it was deleted.
	arrived map[string]listed
}

// A parcel takes an object through the reflector, since not all of a snapshot's types are runtime.Objects.
type parcel struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	listed
}

// DeepCopyObject is shallow, since nobody writes to a parcel.
func (p *parcel) DeepCopyObject() runtime.Object { return new(*p) }

func (p *parcel) key() string { return p.Namespace + "/" + p.Name }

func parcelOf(meta metav1.Object, item listed) *parcel {
	return &parcel{listed: item, ObjectMeta: metav1.ObjectMeta{
		Namespace: meta.GetNamespace(), Name: meta.GetName(), ResourceVersion: meta.GetResourceVersion(),
	}}
}

func (from source) wrap(raw []byte) *parcel {
	item := from.decode(raw)
	if item.err == nil {
		return parcelOf(item.object, item)
	}
	var named metav1.PartialObjectMetadata
	_ = json.Unmarshal(raw, &named) // The API server vouches for the metadata.
	return parcelOf(&named, item)
}

// errExpired is the usual end of a watch that the API server cannot take up where it stopped.
var errExpired = errors.New("the watch has broken off")

// start returns when the informer has the objects and a watch, or has ended. Ended is called if it ends later.
func (i *informer) start(ctx context.Context, ended func()) {
	i.alive, i.end = context.WithCancelCause(ctx)
	i.arrived = map[string]listed{}
	watching := make(chan struct{})
	announce := sync.OnceFunc(func() {
		context.AfterFunc(i.alive, ended)
		close(watching)
	})
	calls := &cache.ListWatch{
		ListWithContextFunc: i.list,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := i.watch(ctx, options)
			if err != nil {
				i.end(err) // The reflector would try again for as long as it takes.
				return nil, err
			}
			announce()
			return events, nil
		},
	}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(calls, i), &parcel{}, i,
		cache.ReflectorOptions{Name: i.kind.resource, MinWatchTimeout: 30 * time.Minute})
	go func() { i.end(cmp.Or(reflector.ListAndWatchWithContext(i.alive), errExpired)) }()
	select {
	case <-watching:
	case <-i.alive.Done():
	}
}

// IsWatchListSemanticsUnSupported has the reflector list, which here trims each page before it asks for the next.
func (*informer) IsWatchListSemanticsUnSupported() bool { return true }

func (i *informer) list(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
	// A node can take 50 KiB.
	const pageSize = 150
	all := &metainternal.List{}
	all.ResourceVersion, err = i.collector.list(ctx, i.source, pageSize, func(raw []byte) {
		p := i.wrap(raw)
		i.sharer.share(p.listed)
		all.Items = append(all.Items, p)
	})
	return all, err
}

func (i *informer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	request := i.request(i.collector.streams).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).
		Param("timeoutSeconds", strconv.FormatInt(lo.FromPtr(options.TimeoutSeconds), 10))
	// Nodes, pods and events are most of what a cluster sends, and JSON takes several times as long to read.
	compact := i.kind.Group == ""
	if compact {
		request.SetHeader("Accept", runtime.ContentTypeProtobuf)
	}
	silence := time.AfterFunc(i.collector.config.Timeout, func() { i.end(errors.New("the watch got no answer")) })
	defer silence.Stop()
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	var events watch.Decoder = jsonEvents{i.source, json.NewDecoder(body), body}
	if i.kind.Kind == "Node" {
		events = &nodeEvents{body: body, labelsOf: i.labelsOf}
	} else if compact {
		codec, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
		frames := streaming.NewDecoder(codec.StreamSerializer.NewFrameReader(body), codec.StreamSerializer)
		events = protobufEvents{restwatch.NewDecoder(frames, codec.Serializer)}
	}
	return watch.NewStreamWatcher(events,
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

type jsonEvents struct {
	source
	decoder *json.Decoder
	body    io.Closer
}

func (e jsonEvents) Close() { _ = e.body.Close() }

func (e jsonEvents) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := e.decoder.Decode(&event); err != nil {
		return "", nil, err
	} else if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	return event.Type, e.wrap(event.Object), nil
}

type protobufEvents struct{ watch.Decoder }

func (e protobufEvents) Decode() (watch.EventType, runtime.Object, error) {
	happened, decoded, err := e.Decoder.Decode()
	if object, ok := decoded.(Object); ok {
		redact(object)
		decoded = parcelOf(object, listed{object: object})
	}
	return happened, decoded, err
}

func (i *informer) Add(item any) error    { return i.Update(item) }
func (i *informer) Update(item any) error { return i.note(item.(*parcel).key(), item.(*parcel).listed) }
func (i *informer) Delete(item any) error { return i.note(item.(*parcel).key(), listed{}) }
func (*informer) Resync() error           { return nil }

func (i *informer) Replace(items []any, _ string) error {
	i.objects = make(map[string]listed, len(items))
	for _, item := range items {
		i.objects[item.(*parcel).key()] = item.(*parcel).listed
	}
	return nil
}

func (i *informer) note(key string, item listed) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.arrived[key] = item
	return nil
}

func (i *informer) labelsOf(name string) map[string]string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if known := i.objects["/"+name].object; known != nil {
		return known.GetLabels()
	}
	return nil
}

// emptied keeps of an informer that has ended only the reason.
func (i *informer) emptied() *informer { return &informer{alive: i.alive, end: i.end} }

// catchUp takes in what has arrived, and reports whether any of it is news.
func (i *informer) catchUp() (changed bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for key, item := range i.arrived {
		if item == (listed{}) {
			// What expires long after it has happened changes no verdict.
			changed = changed || i.kind.Kind != "Event"
			delete(i.objects, key)
		} else if same := renewed(i.objects[key].object, item.object); same != nil {
			i.objects[key] = listed{object: same}
		} else {
			i.objects[key], changed = i.sharer.share(item), changed || !isOwnEvent(item.object)
		}
	}
	i.arrived = map[string]listed{}
	return changed
}
