package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/shakedown/shakedown/framework/target/cluster"
)

// smokeJob is a Job of the chart's CronJob, under the real Job controller. The test plays its kubelet.
type smokeJob struct {
	*production
	root string
}

func newSmokeJob(t *testing.T, values string) smokeJob {
	t.Helper()
	g, p := NewWithT(t), newProduction(t)
	config, err := cluster.ReadConfig(p.config)
	g.Expect(err).NotTo(HaveOccurred())
	config.Caps = cluster.Caps{}
	inline, err := json.Marshal(config)
	g.Expect(err).NotTo(HaveOccurred())
	all := installed(t, fmt.Sprintf(
		"smoke: {enabled: true, suspend: true, %s, config: %s, caps: {nodes: 12, time: 2h, dollars: 200}}", values, inline))
	p.install(p.kubectl, all)

	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	j := smokeJob{p, filepath.Join(p.dir, "pod")}
	admin, err := clientcmd.BuildConfigFromFlags("", p.admin)
	g.Expect(err).NotTo(HaveOccurred())
	authority, err := base64.StdEncoding.DecodeString(
		p.kube("config", "view", "--flatten", "-o", "jsonpath={.clusters[0].cluster.certificate-authority-data}"))
	g.Expect(err).NotTo(HaveOccurred())
	p.write("pod"+account+"ca.crt", string(authority))
	p.write("pod"+account+"token", p.kube("-n", "monitoring", "create", "token", "shakedown-smoke", "--duration=4h"))
	inPod := strings.NewReplacer(account, j.root+account, "https://kubernetes.default.svc", admin.Host)
	for name, file := range parsed[corev1.ConfigMap](t, all["ConfigMap/shakedown-smoke"]).Data {
		p.write("pod/config/"+name, inPod.Replace(file))
	}
	return j
}

// start waits for a pod of the Job, and runs its command with none of this machine's programs or settings.
func (j smokeJob) start(index int) (name string, container daemon) {
	j.tb.Helper()
	var pods []corev1.Pod
	NewWithT(j.tb).Eventually(func() []corev1.Pod {
		pods = decode[corev1.PodList](j.tb, j.kube("-n", "monitoring", "get", "pods", "-o", "json",
			"-l", fmt.Sprint("batch.kubernetes.io/job-completion-index=", index))).Items
		return pods
	}, "2m", "500ms").Should(HaveLen(1))
	spec := pods[0].Spec.Containers[0]
	for _, mount := range spec.VolumeMounts {
		NewWithT(j.tb).Expect(os.MkdirAll(j.root+mount.MountPath, 0o750)).To(Succeed())
	}
	NewWithT(j.tb).Expect(spec.Env).To(ContainElement(HaveField("Name", "JOB_COMPLETION_INDEX")))
	inPod := strings.NewReplacer("=/", "="+j.root+"/", "$(JOB_COMPLETION_INDEX)", fmt.Sprint(index))
	command := j.command(binary)
	for _, arg := range spec.Args {
		command.Args = append(command.Args, inPod.Replace(arg))
	}
	command.Dir, command.Env = j.root+spec.WorkingDir, []string{"HOME=" + j.root + "/tmp", "TMPDIR=" + j.root + "/tmp"}
	for _, setting := range j.env {
		if strings.HasPrefix(setting, "AWS_") {
			command.Env = append(command.Env, setting)
		}
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return pods[0].Name, j.background(command)
}

func (j smokeJob) end(pod string, phase corev1.PodPhase) {
	j.tb.Helper()
	j.kube("-n", "monitoring", "patch", "pod", pod, "--subresource=status", "-p",
		fmt.Sprintf(`{"status": {"phase": %q}}`, phase))
}

func (j smokeJob) finish(index int) (log string) {
	j.tb.Helper()
	pod, container := j.start(index)
	NewWithT(j.tb).Expect(container.Wait()).To(Succeed())
	j.end(pod, corev1.PodSucceeded)
	return container.log()
}

func TestTheChartsSmokeJobSweepsAfterARunThatWasKilled(t *testing.T) {
	t.Parallel()
	// The pods get no node, so no kubelet reports how they end.
	g, j := NewWithT(t), newSmokeJob(t, "nodeSelector: {kubelet: none}, args: [--focus=^linux-first-start$]")
	before := j.state()
	j.kube("-n", "monitoring", "create", "job", "smoke", "--from=cronjob/shakedown-smoke")
	pod, run := j.start(0)
	g.Eventually(func() string { return j.kube("get", "nodeclaims", "-l", "shakedown.test/run", "-o", "name") },
		"3m", "200ms").ShouldNot(BeEmpty())
	// The run goes with its node, and the first sweep runs out of memory.
	g.Expect(syscall.Kill(-run.Process.Pid, syscall.SIGKILL)).To(Succeed())
	j.kube("-n", "monitoring", "delete", "pod", pod, "--wait=false")
	pod, sweep := j.start(1)
	g.Expect(sweep.Process.Kill()).To(Succeed())
	j.end(pod, corev1.PodFailed)
	g.Expect(j.finish(2)).To(ContainSubstring("swept shakedown-"))
	j.kube("-n", "monitoring", "wait", "job/smoke", "--for=condition=Failed", "--timeout=1m")
	g.Expect(j.kube("-n", "monitoring", "get", "job/smoke", "-o", "jsonpath={.status.failed}")).To(Equal("2"))
	j.kube("-n", "monitoring", "delete", "job/smoke", "--cascade=foreground")
	g.Eventually(j.state, "3m", "2s").Should(ConsistOf(before))

	own := "--kubeconfig=" + j.root + "/config/kubeconfig"
	g.Expect(j.exec(j.kubectl, own, "--context=in-cluster", "delete", "nodepool", "vms").stderr).
		To(ContainSubstring("only what its runs have made"))
}

func TestTheChartsSmokeJobPassesAndItsSweepOutwaitsTheRun(t *testing.T) {
	if !*everySpec {
		t.Skip("`make test-cluster` runs this")
	}
	t.Parallel()
	// A pod without a node would stop so long a run. On the sandbox's static node, nothing runs in it.
	g, j := NewWithT(t), newSmokeJob(t, "tolerations: [{operator: Exists}]")
	j.kube("-n", "monitoring", "create", "job", "smoke", "--from=cronjob/shakedown-smoke")
	pod, run := j.start(0)
	g.Eventually(run.log, "3m", "200ms").Should(ContainSubstring("starting "))
	j.kube("-n", "monitoring", "delete", "pod", pod, "--wait=false")
	g.Expect(j.finish(1)).To(MatchRegexp(`(?s)in use by run .*no run has left anything`))
	g.Expect(run.Wait()).To(Succeed())
	t.Log(run.log())
	g.Expect(filepath.Glob(j.root + "/reports/_artifacts/*/run.json")).To(HaveLen(1))
}
