package kubelet

import (
	"fmt"
	"io"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/tools/portforward"

	"github.com/shakedown/shakedown/internal/process"
)

// forwardPort serves one tunnel. Each connection in it has a stream for errors, and then one for data.
func (k *Kubelet) forwardPort(w http.ResponseWriter, r *http.Request) {
	key := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	failures := map[string]httpstream.Stream{}
	tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		id := s.Headers().Get(corev1.PortForwardRequestIDHeader)
		k.mu.Lock()
		defer k.mu.Unlock()
		if s.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			failures[id] = s
			return nil
		} else if failures[id] == nil || k.pods[key] == nil {
			return fmt.Errorf("no pod %s, or no stream for errors", key)
		}
		go relay(s, failures[id], replied, k.pods[key].ports[s.Headers().Get(corev1.PortHeader)])
		return nil
	})
	if tunnel != nil {
		<-tunnel.CloseChan()
	}
}

// relay dials nothing for a port that no program has, which is zero.
func relay(data, failures httpstream.Stream, replied <-chan struct{}, port int) {
	<-replied
	defer failures.Close()
	defer data.Close()
	if port == 0 {
		fmt.Fprint(failures, "connect: connection refused")
		return
	}
	program, err := net.Dial("tcp", process.Loopback(port))
	if err != nil {
		fmt.Fprint(failures, err)
		return
	}
	defer program.Close()
	go func() { _, _ = io.Copy(program, data) }()
	_, _ = io.Copy(data, program)
}
