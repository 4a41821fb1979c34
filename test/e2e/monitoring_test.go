package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/internal/process"
)

var alerts = flag.Bool("alerts", false, "run the tests that need Prometheus, promtool and Alertmanager")

func needMonitoring(t *testing.T) {
	t.Helper()
	if !*alerts {
		t.Skip("`make test-alerts` runs this")
	}
	t.Parallel()
}

// A daemon runs until the test ends, which shows its log if it has failed.
type daemon struct {
	*exec.Cmd
	logPath string
}

func (u *user) daemon(program string, args ...string) daemon {
	u.tb.Helper()
	return u.background(u.command(program, args...))
}

func (u *user) background(command *exec.Cmd) daemon {
	u.tb.Helper()
	log, err := os.CreateTemp(u.dir, "log-")
	NewWithT(u.tb).Expect(err).NotTo(HaveOccurred())
	defer log.Close()
	d := daemon{command, log.Name()}
	d.Stdout, d.Stderr = log, log
	NewWithT(u.tb).Expect(d.Start()).To(Succeed())
	u.tb.Cleanup(func() {
		if _ = d.Wait(); u.tb.Failed() {
			said := d.log()
			u.tb.Logf("%v:\n%s", d.Args, said[max(0, len(said)-5000):])
		}
	})
	return d
}

func (d daemon) log() string {
	content, _ := os.ReadFile(d.logPath)
	return string(content)
}

func (u *user) freeAddress() string {
	u.tb.Helper()
	var ports process.Ports
	u.tb.Cleanup(ports.Release)
	port, err := ports.Reserve()
	NewWithT(u.tb).Expect(err).NotTo(HaveOccurred())
	return process.Loopback(port)
}

func fetch(address string) (string, error) {
	response, err := http.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s: %s", address, response.Status, body)
	}
	return string(body), err
}

// A pager is a webhook that keeps what it is sent.
type pager struct {
	url string

	mu    sync.Mutex
	posts []string
}

type page struct {
	Status              string
	Labels, Annotations map[string]string
	Fingerprint         string
}

func (u *user) pager() *pager {
	p := &pager{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.posts = append(p.posts, string(body))
	}))
	u.tb.Cleanup(server.Close)
	p.url = server.URL + "/CANARY"
	return p
}

func (p *pager) received() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.posts)
}

func (p *pager) pages() (all []page, err error) {
	for _, post := range p.received() {
		var group struct{ Alerts []page }
		if err := json.Unmarshal([]byte(post), &group); err != nil {
			return nil, err
		}
		all = append(all, group.Alerts...)
	}
	return all, nil
}

// alertmanager keeps the default wait before a first notification. Later ones would take five minutes.
func (u *user) alertmanager(to *pager) (address string) {
	u.tb.Helper()
	address, dir := u.freeAddress(), u.tb.TempDir()
	config := u.write("alertmanager-"+filepath.Base(dir)+".yaml", `
route: {receiver: pager, group_by: [alertname], group_interval: 2s}
receivers: [{name: pager, webhook_configs: [{url: "`+to.url+`"}]}]`)
	u.daemon("prometheus-alertmanager", "--config.file="+config, "--storage.path="+dir, "--web.listen-address="+address,
		"--cluster.listen-address=")
	NewWithT(u.tb).Eventually(fetch, "1m", "200ms").WithArguments(address + "/-/ready").ShouldNot(BeEmpty())
	return address
}

// monitoring is a release of the chart with its defaults, and a Prometheus and an Alertmanager behind it.
type monitoring struct {
	*user
	release
	// paged hears from Alertmanager, and posted from the watcher itself.
	paged, posted       *pager
	login               string
	metrics, prometheus string
	watcher             daemon
}

func (u *user) monitor(kubectl string) *monitoring {
	u.tb.Helper()
	const values = "watcher: {webhook: {secretName: pager}}"
	m := &monitoring{user: u, release: installed(u.tb, values), paged: u.pager(), posted: u.pager()}
	u.install(kubectl, m.release)
	m.login = u.loginAs(kubectl, "monitoring", watcherPod(u.tb, m.release).ServiceAccountName)
	m.metrics, m.prometheus = u.freeAddress(), u.freeAddress()
	m.watcher = m.startWatcher("pod", m.metrics, m.posted.url)

	scrapes := parsed[struct {
		Spec struct{ Endpoints []struct{ Interval string } }
	}](u.tb, installed(u.tb, "prometheus: {operator: true}")["ServiceMonitor/shakedown-watch"]).Spec.Endpoints[0]
	config := u.write("prometheus.yaml", fmt.Sprintf(`
rule_files: [%q]
scrape_configs: [{job_name: shakedown, scrape_interval: %s, static_configs: [{targets: [%q]}]}]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}`,
		u.rules(m.release), scrapes.Interval, m.metrics, u.alertmanager(m.paged)))
	u.daemon("prometheus", "--config.file="+config, "--storage.tsdb.path="+filepath.Join(u.dir, "tsdb"),
		"--web.listen-address="+m.prometheus)
	return m
}

func (u *user) rules(all release) (path string) {
	u.tb.Helper()
	return u.write("rules.yaml", parsed[corev1.ConfigMap](u.tb, all["ConfigMap/shakedown-rules"]).Data["rules.yaml"])
}

// startWatcher runs the Deployment's command, with its volumes in a folder.
func (m *monitoring) startWatcher(folder, metrics, webhook string) daemon {
	m.tb.Helper()
	m.write(folder+"/webhook/url", webhook+"\n")
	inPod := strings.NewReplacer("=/", "="+filepath.Join(m.dir, folder)+"/", "=:9464", "="+metrics)
	var args []string
	for _, arg := range watcherPod(m.tb, m.release).Containers[0].Args {
		args = append(args, inPod.Replace(arg))
	}
	watcher := m.daemon(binary, append(args, "--kubeconfig="+m.login)...)
	NewWithT(m.tb).Eventually(watcher.log, "5m", "100ms").Should(ContainSubstring("watching;"))
	return watcher
}

func (m *monitoring) query(expression string) (values []float64, err error) {
	reply, err := fetch(m.prometheus + "/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	for _, sample := range decode[struct{ Data struct{ Result model.Vector } }](m.tb, reply).Data.Result {
		values = append(values, float64(sample.Value))
	}
	return values, nil
}

func (m *monitoring) await(expression string) {
	m.tb.Helper()
	NewWithT(m.tb).Eventually(m.query, "3m", "1s").WithArguments(expression).ShouldNot(BeEmpty(), expression)
}
