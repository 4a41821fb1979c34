package framework

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

func (r *recorder) leave(list *[]string, trace string) {
	const longest = 60
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*list) < longest && !slices.Contains(*list, trace) {
		*list = append(*list, trace)
	}
}

func (r *recorder) made(kind string, object client.Object) {
	r.leave(&r.traces.Objects, strings.TrimSpace(kind+" "+strings.TrimPrefix(strings.TrimPrefix(object.GetName(), r.namespace), "-")))
}

func (r *recorder) aimed(planned fault.Fault) {
	at := "what the spec made"
	if planned.Wide {
		at = "what others share"
	} else if len(planned.Nodes) > 0 {
		at = text.Count(len(planned.Nodes), "node") + " of the spec's pools"
	}
	r.leave(&r.traces.Faults, planned.Name+", aimed at "+at)
}

func (r *recorder) footprint() reports.Footprint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traces
}
