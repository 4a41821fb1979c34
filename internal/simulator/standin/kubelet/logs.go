package kubelet

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Handler serves the part of the kubelet's API behind pods/log and pods/portforward.
func (k *Kubelet) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLog)
	mux.HandleFunc("/portForward/{namespace}/{pod}", k.forwardPort)
	return mux
}

func (k *Kubelet) logPath(key types.NamespacedName) (path string, running bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if state := k.pods[key]; state != nil {
		return state.logPath, true
	}
	return "", false
}

func (k *Kubelet) serveLog(w http.ResponseWriter, r *http.Request) {
	key := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
	path, running := k.logPath(key)
	if !running {
		http.Error(w, "pod "+strconv.Quote(key.Name)+" does not exist", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	if path == "" {
		return // A simulated container prints nothing.
	}
	file, err := os.Open(path)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()
	text, _ := io.ReadAll(file)
	if lines, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
		text = lastLines(text, lines)
	}
	if limit, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil && limit >= 0 && limit < len(text) {
		_, _ = w.Write(text[:limit])
		return
	}
	_, _ = w.Write(text)

	// The program writes straight to the file, which has to be polled for growth.
	ticks := time.Tick(100 * time.Millisecond)
	for running && r.FormValue("follow") == "true" {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case <-ticks:
		}
		_, running = k.logPath(key)
		_, _ = io.Copy(w, file)
	}
}

func lastLines(text []byte, count int) []byte {
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}
