package evidence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"maps"
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	virtv1 "kubevirt.io/api/core/v1"
)

// renewed is nil unless an update only shows that an object is still there. It is then equal to the update, and shares
// all else with the old object.
func renewed(old, update Object) Object {
	if old == nil || update == nil {
		return nil
	}
	copied := reflect.New(reflect.TypeOf(old).Elem())
	copied.Elem().Set(reflect.ValueOf(old).Elem())
	same := copied.Interface().(Object)
	same.SetResourceVersion(update.GetResourceVersion())
	if node, ok := same.(*corev1.Node); ok {
		takeHeartbeats(node, update.(*corev1.Node))
	}
	if !reflect.DeepEqual(same, update) {
		return nil
	}
	return same
}

func takeHeartbeats(node, from *corev1.Node) {
	const handler = virtv1.VirtHandlerHeartbeat
	if last := node.Annotations[handler]; last != "" && last != from.Annotations[handler] {
		node.Annotations = maps.Clone(node.Annotations)
		node.Annotations[handler] = from.Annotations[handler]
	}
	node.Status.Conditions = slices.Clone(node.Status.Conditions)
	for i := range min(len(node.Status.Conditions), len(from.Status.Conditions)) {
		node.Status.Conditions[i].LastHeartbeatTime = from.Status.Conditions[i].LastHeartbeatTime
	}
}

// The numbers of fields in Kubernetes' messages, which never change.
const (
	eventType, eventObject, extensionRaw, envelopeRaw protowire.Number = 1, 2, 1, 2
	nodeMetadata, nodeSpec, nodeStatus, statusImages  protowire.Number = 1, 2, 3, 8
	metaName, metaLabels, metaManagedFields           protowire.Number = 1, 11, 17
	entryKey, entryValue                              protowire.Number = 1, 2
)

// nodeEvents reads a watch of nodes in protobuf. Each heartbeat brings a whole node, which is mostly its images, its
// managed fields and the labels that it had before. Decoding those would be most of a watcher's work at rest.
type nodeEvents struct {
	body io.ReadCloser
	// labelsOf gives a node's labels as they were.
	labelsOf func(name string) map[string]string

	frame   bytes.Buffer
	scratch []byte
	damage  error
}

func (e *nodeEvents) Close() { _ = e.body.Close() }

func (e *nodeEvents) Decode() (watch.EventType, runtime.Object, error) {
	var size uint32
	if err := binary.Read(e.body, binary.BigEndian, &size); err != nil {
		return "", nil, err
	}
	e.frame.Reset()
	if _, err := io.CopyN(&e.frame, e.body, int64(size)); err != nil {
		return "", nil, err
	}
	happened := watch.EventType(e.field(e.frame.Bytes(), eventType))
	envelope, sealed := bytes.CutPrefix(e.field(e.field(e.frame.Bytes(), eventObject), extensionRaw), []byte("k8s\x00"))
	raw := e.field(envelope, envelopeRaw)
	if !sealed {
		return "", nil, errors.New("a node's watch is not in protobuf")
	} else if happened == watch.Error {
		status := &metav1.Status{}
		return happened, status, status.Unmarshal(raw)
	}
	node, meta := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}, e.field(raw, nodeMetadata)
	skipped := []protowire.Number{metaManagedFields}
	if old := e.labelsOf(string(e.field(meta, metaName))); e.hasLabels(meta, old) {
		node.Labels, skipped = old, append(skipped, metaLabels)
	}
	err := errors.Join(node.ObjectMeta.Unmarshal(e.without(meta, skipped...)), node.Spec.Unmarshal(e.field(raw, nodeSpec)),
		node.Status.Unmarshal(e.without(e.field(raw, nodeStatus), statusImages)))
	redact(node)
	return happened, parcelOf(node, listed{object: node}), errors.Join(err, e.damage)
}

func (e *nodeEvents) hasLabels(meta []byte, labels map[string]string) bool {
	count := 0
	for number, whole := range e.fields(meta) {
		if number == metaLabels {
			entry := content(whole)
			value, has := labels[string(e.field(entry, entryKey))]
			if count++; !has || value != string(e.field(entry, entryValue)) {
				return false
			}
		}
	}
	return count == len(labels)
}

// fields gives each field of a message with its tag.
func (e *nodeEvents) fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; len(rest) > 0; {
			number, _, length := protowire.ConsumeField(rest)
			if length < 0 {
				e.damage = protowire.ParseError(length)
				return
			} else if !yield(number, rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// content is for a field that is a string or a message.
func content(whole []byte) []byte {
	_, _, tag := protowire.ConsumeTag(whole)
	value, _ := protowire.ConsumeBytes(whole[tag:])
	return value
}

func (e *nodeEvents) field(message []byte, wanted protowire.Number) []byte {
	for number, whole := range e.fields(message) {
		if number == wanted {
			return content(whole)
		}
	}
	return nil
}

// without is valid until the next call.
func (e *nodeEvents) without(message []byte, skipped ...protowire.Number) []byte {
	e.scratch = e.scratch[:0]
	for number, whole := range e.fields(message) {
		if !slices.Contains(skipped, number) {
			e.scratch = append(e.scratch, whole...)
		}
	}
	return e.scratch
}
