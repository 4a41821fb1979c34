package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	texttemplate "text/template"
	"time"

	"github.com/google/uuid"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"
)

// The default takes in one of the diagnoses that a watcher makes although nothing has changed.
var restFor = flag.Duration("rest", 320*time.Second, "how long the watcher is measured at rest")

// A stored object is an entry of etcd. Through the API server, making them all would take a quarter of an hour.
type stored struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func (c *bareCluster) store(objects ...stored) {
	c.tb.Helper()
	type put struct {
		Put stored `json:"requestPut"`
	}
	for batch := range slices.Chunk(objects, 25) {
		body, _ := json.Marshal(map[string][]put{"success": lo.Map(batch, func(o stored, _ int) put { return put{o} })})
		response, err := http.Post(c.plane.Etcd.URL.String()+"/v3/kv/txn", "application/json", bytes.NewReader(body))
		NewWithT(c.tb).Expect(response, err).To(HaveHTTPStatus(http.StatusOK))
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

// restingCluster has the nodes first.
func restingCluster(b *testing.B) (all []stored) {
	b.Helper()
	source, err := os.ReadFile("testdata/bench/resting.tmpl")
	NewWithT(b).Expect(err).NotTo(HaveOccurred())
	templates := texttemplate.New("").Funcs(texttemplate.FuncMap{"words": strings.Fields})
	header := regexp.MustCompile(`(?m)^# (\d+) (\S+)$`)
	for document := range strings.SplitSeq(string(source), "\n---\n") {
		count, _ := strconv.Atoi(header.FindStringSubmatch(document)[1])
		one := texttemplate.Must(templates.New(header.FindString(document)).Parse(document))
		for n := range count {
			hash := sha256.Sum256([]byte(strconv.Itoa(n)))
			fields := struct {
				N, Team, App, Node            int
				Launcher                      bool
				Pod, UID, Hash, IP, MAC, Made string
			}{
				n, n % 100, n % 600, n % 1500, n < 3000, fmt.Sprintf("app-%d-%x", n%600, hash[:5]),
				uuid.UUID(hash[:16]).String(), fmt.Sprintf("%x", hash), fmt.Sprintf("10.16.%d.%d", n/250, n%250+2),
				fmt.Sprintf("02:00:00:00:%02x:%02x", n>>8, n&255),
				time.Now().Add(-time.Duration(3600+n) * time.Second).UTC().Format(time.RFC3339),
			}
			if fields.Launcher {
				fields.Pod = fmt.Sprintf("virt-launcher-vm-%d-abcde", n)
			}
			var filled bytes.Buffer
			NewWithT(b).Expect(one.Execute(&filled, fields)).To(Succeed())
			value, err := yaml.YAMLToJSON(filled.Bytes())
			NewWithT(b).Expect(err).NotTo(HaveOccurred())
			all = append(all, stored{append([]byte("/registry/"), header.FindSubmatch(filled.Bytes())[2]...), value})
		}
	}
	return all
}

func beating(node stored, handler, kubelet time.Time) stored {
	return stored{node.Key, []byte(strings.NewReplacer("HANDLER-BEAT", handler.UTC().Format(time.RFC3339),
		"KUBELET-BEAT", kubelet.UTC().Format(time.RFC3339)).Replace(string(node.Value)))}
}

// Targets: 300 MiB, 2% of a core, and no list after the start. It needs Linux.
func BenchmarkWatcherAtRest(b *testing.B) {
	g, c := NewWithT(b), newUser(b).bareCluster()
	objects := restingCluster(b)
	nodes, began := objects[:1500], time.Now()
	c.store(lo.Map(nodes, func(node stored, _ int) stored { return beating(node, began, began) })...)
	c.store(objects[len(nodes):]...)
	c.define("karpenter.sh", "NodePool", "Cluster")
	c.define("karpenter.sh", "NodeClaim", "Cluster")
	c.define("kubeovn.io", "IP", "Cluster")
	c.define("kubevirt.io", "VirtualMachine", "Namespaced")
	c.define("kubevirt.io", "VirtualMachineInstance", "Namespaced")
	m := &monitoring{user: c.user, release: installed(b, ""), login: c.login, metrics: c.freeAddress()}
	scrape := func() string { return lo.Must(fetch(m.metrics + "/metrics")) }
	watcher := m.startWatcher("pod", m.metrics, "")
	g.Expect(scrape()).To(And(ContainSubstring(`shakedown_subjects{kind="VirtualMachine",state="well"} 3000`),
		ContainSubstring(`shakedown_subjects{kind="Node",state="well"} 1500`), ContainSubstring("shakedown_blind 0")))
	self := lo.Must(procfs.NewProc(watcher.Process.Pid))
	cpu := func() float64 { return lo.Must(self.Stat()).CPUTime() }
	peak := func() float64 { return float64(lo.Must(self.NewStatus()).VmHWM) / (1 << 20) }
	atStart, listed, beats := cpu(), c.lists(), 0
	var resident []float64
	for b.Loop() {
		// A kubelet reports every 300 s. virt-handler waits 60 s and up to 1.2 times that again, so 96 s on average.
		const perSecond = 21
		for start := time.Now(); time.Since(start) < *restFor; beats++ {
			<-time.After(time.Until(start.Add(time.Duration(beats) * time.Second / perSecond)))
			c.store(beating(nodes[beats%len(nodes)], time.Now(), time.Now()))
			if beats%(15*perSecond) == 0 {
				scrape()
				resident = append(resident, float64(lo.Must(self.NewStatus()).VmRSS)/(1<<20))
			}
		}
	}
	figures := map[string]float64{
		"%-of-a-core": 100 * (cpu() - atStart) / restFor.Seconds(), "start-CPU-s": atStart,
		"peak-MiB": peak(), "median-MiB": slices.Sorted(slices.Values(resident))[len(resident)/2],
		"executable-MiB": float64(lo.Must(self.NewStatus()).RssFile) / (1 << 20),
		"lists":          float64(c.lists() - listed), "heartbeats/s": float64(beats) / restFor.Seconds(),
	}
	b.Log(figures)
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
	g.Expect(watcher.log()).NotTo(Or(ContainSubstring("blind"), ContainSubstring("stuck:")))

	// A watcher that had fallen asleep would be cheap too.
	atStart = cpu()
	c.apply("{apiVersion: v1, kind: Pod, metadata: {name: stuck}, spec: {nodeName: node-1, " +
		"containers: [{name: a, image: a}]}}")
	c.kube("patch", "pod/stuck", "--subresource=status", "-p", `{"status": {"containerStatuses": [{"name": "a",
		"state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image a"}}}]}}`)
	g.Eventually(watcher.log, "10m", "1s").Should(ContainSubstring("saved " + c.dir))
	b.ReportMetric(peak(), "peak-MiB-with-a-bundle")
	b.ReportMetric(cpu()-atStart, "stall-CPU-s")
}
