// Package scrape reads the metrics and the heap profile of one of Karpenter's pods.
package scrape

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// Endpoint opens a path on a pod's metrics port.
type Endpoint func(ctx context.Context, path string) (io.ReadCloser, error)

// Direct reaches a pod at a URL.
func Direct(url string) Endpoint {
	return func(ctx context.Context, path string) (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+path, nil)
		if err != nil {
			return nil, err
		}
		// Compressing would cost the program that is being measured.
		request.Header.Set("Accept-Encoding", "identity")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			return nil, errors.Join(fmt.Errorf("%s answers %s", path, response.Status), response.Body.Close())
		}
		return response.Body, nil
	}
}

// metricsPort is the one that Karpenter's chart names.
func metricsPort(pod *corev1.Pod) string {
	port := int32(8080)
	for _, container := range pod.Spec.Containers {
		for _, named := range container.Ports {
			if named.Name == "http-metrics" {
				port = named.ContainerPort
			}
		}
	}
	return fmt.Sprint(port)
}

// Proxied has the API server connect to a pod, which a firewall between the two may not allow.
func Proxied(core kubernetes.Interface, pod *corev1.Pod) Endpoint {
	return func(ctx context.Context, path string) (io.ReadCloser, error) {
		return core.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, metricsPort(pod), path, nil).Stream(ctx)
	}
}

// Or tries another way where the first fails.
func (e Endpoint) Or(other Endpoint) Endpoint {
	return func(ctx context.Context, path string) (io.ReadCloser, error) {
		body, first := e(ctx, path)
		if first == nil {
			return body, nil
		}
		body, err := other(ctx, path)
		if err != nil {
			return nil, errors.Join(first, err)
		}
		return body, nil
	}
}

// Reading is what one process says of itself.
type Reading struct {
	// Started tells a restarted process, whose counters begin anew, from the one before.
	Started                float64
	ResidentMiB            float64
	CPUSeconds, CloudCalls float64
	// HeapMiB is what was live at the last collection. Old releases tell only what is allocated, garbage included.
	HeapMiB float64
	Leads   bool
}

const (
	started   = "process_start_time_seconds"
	resident  = "process_resident_memory_bytes"
	cpu       = "process_cpu_seconds_total"
	liveHeap  = "go_gc_heap_live_bytes"
	allocated = "go_memstats_heap_alloc_bytes"
	awsCalls  = "aws_sdk_go_request_total"
	leads     = "leader_election_master_status"
)

// Read parses only the lines that it needs: Karpenter has several for each pod and node.
func (e Endpoint) Read(ctx context.Context) (Reading, error) {
	const longestLine, mebibyte = 1 << 20, 1 << 20
	body, err := e(ctx, "/metrics")
	if err != nil {
		return Reading{}, err
	}
	defer body.Close()
	var kept bytes.Buffer
	lines, wanted := bufio.NewScanner(body), []string{started, resident, cpu, liveHeap, allocated, awsCalls, leads}
	for lines.Buffer(nil, longestLine); lines.Scan(); {
		if end := bytes.IndexAny(lines.Bytes(), "{ "); end > 0 && slices.Contains(wanted, string(lines.Bytes()[:end])) {
			kept.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err := errors.Join(lines.Err(), err); err != nil {
		return Reading{}, err
	}
	sum := func(name string) (total float64) {
		for _, metric := range families[name].GetMetric() {
			total += metric.GetUntyped().GetValue()
		}
		return total
	}
	if sum(allocated) == 0 {
		return Reading{}, errors.New("the metrics lack " + allocated)
	}
	return Reading{
		Started: sum(started), ResidentMiB: sum(resident) / mebibyte, CPUSeconds: sum(cpu), CloudCalls: sum(awsCalls),
		HeapMiB: cmp.Or(sum(liveHeap), sum(allocated)) / mebibyte, Leads: sum(leads) > 0,
	}, nil
}

// HeapProfile needs Karpenter's ENABLE_PROFILING.
func (e Endpoint) HeapProfile(ctx context.Context) ([]byte, error) {
	body, err := e(ctx, "/debug/pprof/heap")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
