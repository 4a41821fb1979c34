package scrape_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"

	"github.com/shakedown/shakedown/framework/metrics/scrape"
)

// forwardPort answers as a kubelet does for a pod that listens on port 8080.
func forwardPort(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			streams <- s
		}()
		return nil
	})
	byType := map[string]httpstream.Stream{}
	for range 2 {
		stream := <-streams
		byType[stream.Headers().Get(corev1.StreamType)] = stream
	}
	data, failures := byType[corev1.StreamTypeData], byType[corev1.StreamTypeError]
	request, err := http.ReadRequest(bufio.NewReader(data))
	if err != nil || request.URL.Path != "/metrics" || data.Headers().Get(corev1.PortHeader) != "8080" {
		fmt.Fprint(failures, "connection refused")
	} else {
		fmt.Fprint(data, "HTTP/1.1 200 OK\r\n\r\n", metrics)
	}
	_, _ = data.Close(), failures.Close()
	<-tunnel.CloseChan()
}

func TestMetricsAreReadThroughTheKubeletOrElseTheProxy(t *testing.T) {
	g, mux := NewWithT(t), http.NewServeMux()
	mux.HandleFunc("POST /api/v1/namespaces/ops/pods/firewalled/portforward", forwardPort)
	mux.HandleFunc("GET /api/v1/namespaces/ops/pods/http:open:8080/proxy/metrics",
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, metrics) })
	server := httptest.NewServer(mux)
	defer server.Close()
	config := &rest.Config{Host: server.URL}
	core := kubernetes.NewForConfigOrDie(config)
	read := func(name string, port int32) (scrape.Reading, error) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name}}
		pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http-metrics", ContainerPort: port}}}}
		return scrape.Forwarded(config, core, pod).Or(scrape.Proxied(core, pod)).Read(t.Context())
	}

	g.Expect(read("firewalled", 8080)).To(HaveField("HeapMiB", 20.0))
	g.Expect(read("open", 8080)).To(HaveField("HeapMiB", 20.0))
	g.Expect(read("firewalled", 9090)).Error().To(MatchError(ContainSubstring("9090 of firewalled: connection refused")))
}
