package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// Target: 6 s.
func BenchmarkSandboxReady(b *testing.B) {
	u := newUser(b)
	u.sandboxUp() // The first start saves the CRDs, which makes the cache warm.
	for b.Loop() {
		b.StopTimer()
		u.expect(0, binary, "sandbox", "down")
		b.StartTimer()
		u.expect(0, binary, "sandbox", "up")
	}
}

// Target: 10 minutes.
func BenchmarkDefaultRun(b *testing.B) {
	for b.Loop() {
		newUser(b).expect(0, binary, "run")
	}
}

// Target: 5 minutes.
func BenchmarkLifecycleAndScheduling(b *testing.B) {
	for b.Loop() {
		newUser(b).expect(0, binary, "run", "--label-filter", "lifecycle || scheduling")
	}
}

// Target: 7 minutes.
func BenchmarkInterruption(b *testing.B) {
	for b.Loop() {
		newUser(b).expect(0, binary, "run", "--label-filter", "interruption")
	}
}

// Target: 20 cycles a minute, and a heap that does not grow.
func BenchmarkSoak(b *testing.B) {
	for b.Loop() {
		u := newUser(b)
		u.expect(0, binary, "run", "--label-filter", "soak", "--cycles", "500", "--seed", "1", "--report-dir", "out")
		soak := u.record().Specs[0]
		heap := soak.Series[0].Points
		b.ReportMetric(soak.Measurements["cyclesPerMinute"], "cycles/min")
		b.ReportMetric(heap[len(heap)/2].Value, "halfway-heap-MiB")
		b.ReportMetric(heap[len(heap)-1].Value, "final-heap-MiB")
	}
}

// Targets: 150 s, and 20, 30, 30 and 8 minutes, with the suite under a tenth of the CPU and under 1 GiB.
func BenchmarkBurst(b *testing.B) {
	for _, c := range []struct{ name, flags string }{
		{"500-nodes", "--focus=^burst$ --nodes=500 --pods=500"},
		{"1500-nodes", "--focus=^burst$ --nodes=1500 --pods=18000"},
		{"open-pool", "--focus=^burst-open-pool$ --nodes=1500 --pods=18000 --karpenter-memory=12Gi"},
		{"8000-vms", "--focus=^burst-vms$ --vms=8000"},
		{"1000-vms", "--focus=^burst-vms$ --vms=1000"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				u := newUser(b)
				u.expect(0, binary, strings.Fields("run --label-filter=scale --report-dir=out "+c.flags)...)
				for _, name := range []string{"secondsToRunning", "karpenterPeakMiB", "suiteCPUShare", "suitePeakMiB"} {
					b.ReportMetric(u.record().Specs[0].Measurements[name], name)
				}
			}
		})
	}
}

// measure times a whole process on a generated input, and reports its peak memory.
func measure(b *testing.B, verb string, generate func(out io.Writer)) {
	b.Helper()
	u := newUser(b)
	file, err := os.Create(filepath.Join(u.dir, "input"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	if generate(out); out.Flush() != nil {
		b.Fatal(out.Flush())
	}
	size, _ := file.Seek(0, io.SeekCurrent)
	var peak int64
	for b.Loop() {
		command := u.command(binary, verb, "input")
		if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != 1 {
			b.Fatalf("no finding:\n%s", output)
		}
		peak = max(peak, command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	if runtime.GOOS == "darwin" {
		peak >>= 10
	}
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
	b.ReportMetric(float64(size)/(1<<20), "input-MiB")
}

// template returns an object of testdata/bench as kubectl would print it in a JSON list.
func template(b *testing.B, name string) string {
	b.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "bench", name+".yaml"))
	if err == nil {
		content, err = yaml.YAMLToJSON(content)
	}
	if err == nil {
		content, err = json.MarshalIndent(json.RawMessage(content), "        ", "    ")
	}
	if err != nil {
		b.Fatal(err)
	}
	return string(content)
}

// Target: 5 s and 1 GiB for 1,500 nodes, and at most twelve times the cost of 150.
func BenchmarkDiagnoseDump(b *testing.B) {
	for _, nodes := range []int{150, 1500} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			node, running, pending := template(b, "node"), template(b, "running-pod"), template(b, "pending-pod")
			measure(b, "diagnose", func(out io.Writer) {
				fmt.Fprint(out, `{"apiVersion": "v1", "items": [`, template(b, "pool"))
				for i := range 12 * nodes {
					fill := strings.NewReplacer("SERIAL", fmt.Sprint(i), "NODE", fmt.Sprint(i/12)).Replace
					if i%12 == 0 {
						fmt.Fprint(out, ",\n", fill(node), ",\n", fill(pending))
					} else {
						fmt.Fprint(out, ",\n", fill(running))
					}
				}
				fmt.Fprint(out, `], "kind": "List"}`)
			})
		})
	}
}

// Half of the lines are errors with several clauses, for ever new pods.
func karpenterLog(size int) func(io.Writer) {
	const (
		head = `{"level":"%s","time":"%s","logger":"controller","commit":"1a2b3c4","controller":"provisioner",` +
			`"namespace":"","name":"","reconcileID":"%036d",`
		rejected = `"message":"could not schedule pod","Pod":{"name":"web-%d","namespace":"shop"},` +
			`"error":"did not tolerate taint (taint=db=true:NoSchedule); ` +
			`incompatible requirements, label \"tier\" does not have known values; no instance type has enough resources, ` +
			`requirements=karpenter.sh/nodepool In [web], kubernetes.io/arch In [amd64], ` +
			`resources={\"cpu\":\"400\",\"memory\":\"8Gi\",\"pods\":\"4\"}"}` + "\n"
		launched = `"message":"launched nodeclaim","NodeClaim":{"name":"web-%05x"},` +
			`"provider-id":"aws:///us-west-2a/i-0123456789abcdef0","instance-type":"m5.large"}` + "\n"
	)
	return func(out io.Writer) {
		start := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
		for i, written := 0, 0; written < size; i++ {
			at := start.Add(time.Duration(i) * 10 * time.Millisecond).Format("2006-01-02T15:04:05.000Z")
			n, _ := fmt.Fprintf(out, head+rejected+head+launched, "ERROR", at, i, i/20, "INFO", at, i, i/20)
			written += n
		}
	}
}

// Target: 30 s and 200 MiB for 1 GiB, and at most twelve times the cost of a tenth.
func BenchmarkDiagnoseLog(b *testing.B) {
	for _, mebibytes := range []int{102, 1024} {
		b.Run(fmt.Sprint(mebibytes, "-MiB"), func(b *testing.B) { measure(b, "diagnose", karpenterLog(mebibytes<<20)) })
	}
}

// Target: 2 s for 2,000 VMs and 50 pools. Every VM has a size of its own, and no pool declares the frequency.
func BenchmarkPreflight(b *testing.B) {
	const pool = `---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: pool-%[1]d}
spec:
  template:
    metadata:
      labels: {team: team-%[1]d, kubevirt.io/schedulable: "true", machine-type.node.kubevirt.io/q35: "true"}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-size, operator: In, values: [metal, metal-24xl]}]
`
	const vm = `---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: vm-%[1]d, namespace: lab}
spec:
  runStrategy: Always
  preference: {name: windows.10.virtio}
  template:
    spec:
      nodeSelector: {team: team-%[2]d}
      domain:
        memory: {guest: 4%[1]dMi}
        devices:
          disks: [{name: root, disk: {bus: virtio}}]
          interfaces: [{name: default, masquerade: {}}]
      networks: [{name: default, pod: {}}]
      volumes: [{name: root, dataVolume: {name: vm-%[1]d}}]
`
	measure(b, "preflight", func(out io.Writer) {
		for i := range 50 {
			fmt.Fprintf(out, pool, i)
		}
		for i := range 2000 {
			fmt.Fprintf(out, vm, i, i%50)
		}
	})
}

// Target: 150 ms.
func BenchmarkDiagnosePaste(b *testing.B) { measure(b, "diagnose", karpenterLog(4<<10)) }
