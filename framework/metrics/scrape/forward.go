package scrape

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// Forwarded reaches a pod as `kubectl port-forward` does, but opens no port here. That goes through the kubelet, so it
// works where the nodes admit the control plane on no other port, or the pods are on an overlay that it cannot reach.
func Forwarded(config *rest.Config, core kubernetes.Interface, pod *corev1.Pod) Endpoint {
	return func(ctx context.Context, path string) (io.ReadCloser, error) {
		tunnel, err := dial(ctx, config, core, pod)
		if err != nil {
			return nil, fmt.Errorf("forwarding a port of %s: %w", pod.Name, err)
		}
		ctx, cancel := context.WithCancel(ctx)
		context.AfterFunc(ctx, func() { _ = tunnel.Close() })
		body, err := get(tunnel, metricsPort(pod), path)
		if err != nil {
			cancel()
			return nil, fmt.Errorf("reading port %s of %s: %w", metricsPort(pod), pod.Name, err)
		}
		return tunnelled{body, cancel}, nil
	}
}

type tunnelled struct {
	io.Reader
	closeTunnel func()
}

func (t tunnelled) Close() error {
	t.closeTunnel()
	return nil
}

func dial(
	ctx context.Context, config *rest.Config, core kubernetes.Interface, pod *corev1.Pod,
) (httpstream.Connection, error) {
	url := core.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := spdy.Negotiate(upgrader, &http.Client{Transport: transport}, request,
		portforward.PortForwardProtocolV1Name)
	return tunnel, err
}

// get returns a body that ends with the tunnel.
func get(tunnel httpstream.Connection, port, path string) (io.Reader, error) {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	// The kubelet says there why it could not connect. A stream that is not read holds up the other.
	complaint := make(chan []byte, 1)
	go func() {
		said, _ := io.ReadAll(failures)
		if complaint <- said; len(said) > 0 {
			_ = tunnel.Close()
		}
	}()
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(data, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", path); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(data), nil) //nolint:bodyclose // It ends with the tunnel.
	if err != nil {
		if said := <-complaint; len(said) > 0 {
			return nil, errors.New(string(said))
		}
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", path, response.Status)
	}
	return response.Body, nil
}
