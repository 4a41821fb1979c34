package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
)

var quietCycles = flag.Int("quiet-cycles", 0, "with -alerts: how many cycles of a healthy soak must fire no alert")

func TestPromtoolAcceptsTheAlertRules(t *testing.T) {
	needMonitoring(t)
	u := newUser(t)
	u.expect(0, "promtool", "check", "rules", "--lint-fatal", u.rules(installed(t, "")))
	u.expect(0, "promtool", "test", "rules", absolute("testdata/alerts/rules.yaml"))
}

func TestAStallFiresOneAlertUntilItsRemedy(t *testing.T) {
	needMonitoring(t)
	g, u := NewWithT(t), newUser(t)
	kubectl := u.sandboxUp("--setup", "overlay-only")
	m := u.monitor(kubectl)
	// A second watcher posts straight to an Alertmanager.
	direct := u.pager()
	m.startWatcher("second", u.freeAddress(), "http://"+u.alertmanager(direct)+"/api/v2/alerts")
	pagers := []*pager{m.posted, m.paged, direct}
	stall := func(status string) OmegaMatcher {
		return And(HaveField("Status", status), HaveField("Labels", Equal(map[string]string{
			"alertname": "ShakedownStuck", "severity": "critical", "cause": "extended-resource-unknown",
			"subject_kind": "VirtualMachine", "subject_namespace": "lab", "subject_name": "big",
		})), HaveField("Annotations", And(
			HaveKeyWithValue("runbook", "shakedown explain extended-resource-unknown"),
			HaveKeyWithValue("summary", "VirtualMachine lab/big is stuck: extended-resource-unknown"))))
	}

	planted := time.Now()
	u.expect(0, kubectl, "apply", "-f", absolute("testdata/stuck-lab.yaml"))
	for _, p := range pagers {
		g.Eventually(p.pages, time.Until(planted.Add(2*time.Minute)), "200ms").Should(HaveExactElements(stall("firing")))
		t.Log("paged after", time.Since(planted).Round(time.Second))
	}
	m.expectAlertmanagersFormat()
	g.Expect(u.expect(0, kubectl, "-n", "lab", "describe", "vm", "big").stdout).
		To(MatchRegexp(`Warning +ShakedownDiagnosis .* extended-resource-unknown: `))
	saved := regexp.MustCompile(`saved (\S+gz)`).FindStringSubmatch(m.watcher.log())[1]
	live := decode[finding.Report](t, u.expect(1, binary, "diagnose", "-A", "-o", "json").stdout)
	g.Expect(decode[finding.Report](t, u.expect(1, binary, "diagnose", "-o", "json", saved).stdout).Findings).
		To(HaveExactElements(HaveField("Summary", live.Findings[0].Summary)))

	u.restartAPIServer()
	g.Eventually(m.watcher.log, "2m", "200ms").Should(MatchRegexp(`(?s) blind, .* can see again`))
	g.Expect(m.watcher.Process.Kill()).To(Succeed())
	m.await("up == 0")
	before := m.watcher.log()
	m.watcher = m.startWatcher("pod", m.metrics, m.posted.url)
	m.await("shakedown_blind == 0")
	m.expectQueriesToNameMetrics()
	for _, p := range pagers {
		g.Expect(p.pages()).To(HaveLen(1))
	}

	remedy := slices.Concat(live.Findings[0].Remedy.Now, live.Findings[0].Remedy.ForGood)
	remedy = slices.DeleteFunc(remedy, func(step finding.Step) bool { return step.ID == "" })
	u.env = append(u.env, "PATH="+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	u.expect(0, "sh", "-ec", strings.Join(remedy[0].Commands, "\n"))
	for _, p := range pagers {
		g.Eventually(p.pages, "3m", "200ms").Should(HaveExactElements(stall("firing"), stall("resolved")))
	}
	m.await(`shakedown_vm_start_seconds_count == 1`)
	m.await(`shakedown_vm_start_stage_seconds_count{stage="scheduled"} == 1`)
	g.Expect(before + m.watcher.log()).NotTo(Or(ContainSubstring("CANARY"), ContainSubstring("will try again")))
	g.Expect(m.watcher.log()).NotTo(ContainSubstring("saved " + u.dir))
}

func (u *user) restartAPIServer() {
	u.tb.Helper()
	all := u.processes()
	server := slices.IndexFunc(all, func(line string) bool { return strings.HasSuffix(line, "kube-apiserver") })
	NewWithT(u.tb).Expect(server).NotTo(Equal(-1))
	pid, _ := strconv.Atoi(strings.Fields(all[server])[0])
	NewWithT(u.tb).Expect(pid).To(BeNumerically(">", 1))
	NewWithT(u.tb).Expect(syscall.Kill(pid, syscall.SIGHUP)).To(Succeed())
}

// expectAlertmanagersFormat compares the watcher's first post with Alertmanager's own for the same alert.
func (m *monitoring) expectAlertmanagersFormat() {
	m.tb.Helper()
	type fields = map[string]json.RawMessage
	shape := func(p *pager) []string {
		group := decode[fields](m.tb, p.received()[0])
		alert := decode[[]fields](m.tb, string(group["alerts"]))[0]
		delete(group, "notification_reason") // Only later releases have it.
		return slices.Concat(slices.Sorted(maps.Keys(group)), slices.Sorted(maps.Keys(alert)),
			[]string{string(group["version"]), string(alert["fingerprint"]), string(alert["endsAt"])})
	}
	NewWithT(m.tb).Expect(shape(m.posted)).To(Equal(shape(m.paged)))
}

// expectQueriesToNameMetrics needs something to be stuck.
func (m *monitoring) expectQueriesToNameMetrics() {
	m.tb.Helper()
	g := NewWithT(m.tb)
	source := parsed[corev1.ConfigMap](m.tb, m.release["ConfigMap/shakedown-dashboard"]).Data["shakedown.json"]
	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](m.tb, source)
	g.Expect(dashboard.Panels).To(HaveEach(HaveField("Targets", Not(BeEmpty()))))
	for _, name := range regexp.MustCompile(`shakedown[_:][\w:]+`).
		FindAllString(source+m.release["ConfigMap/shakedown-rules"], -1) {
		m.await(name)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			m.await(target.Expr)
		}
	}
	served, err := fetch(m.metrics + "/metrics")
	g.Expect(err).NotTo(HaveOccurred())
	lint := m.command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(served)
	g.Expect(lint.CombinedOutput()).To(BeEmpty())
}

func TestAHealthySoakFiresNothing(t *testing.T) {
	if *quietCycles == 0 {
		t.Skip("`make test-quiet` runs this")
	}
	needMonitoring(t)
	g, p := NewWithT(t), newEmptyProduction(t)
	p.kube("apply", "-f", absolute("../../deploy/run-controllers.yaml"))
	m := p.monitor(p.kubectl)
	m.await("shakedown_blind == 0")
	t.Log(p.expect(0, binary, p.run("--label-filter=soak", "--allow-shared-controllers", "--seed=1",
		fmt.Sprint("--cycles=", *quietCycles))...).stdout)
	g.Expect(p.record().Specs[0].Measurements).To(HaveKeyWithValue("cycles", BeNumerically(">=", *quietCycles)))

	// Whatever the last steps have begun would have fired by this look.
	m.await(fmt.Sprint("shakedown_last_look_timestamp_seconds > ", time.Now().Add(time.Minute).Unix()))
	seen, err := m.query("shakedown_vm_start_seconds_count")
	g.Expect(seen, err).To(ConsistOf(BeNumerically(">=", *quietCycles/2)))
	t.Log("starts that the watcher has timed:", seen)
	g.Expect(m.query(`max_over_time(ALERTS{alertstate="firing"}[2h])`)).To(BeEmpty())
	g.Expect(m.paged.pages()).To(BeEmpty())
	g.Expect(m.posted.pages()).To(BeEmpty())
	g.Expect(m.watcher.log()).NotTo(ContainSubstring("blind"))
}
