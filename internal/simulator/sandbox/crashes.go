package sandbox

import (
	"os"
	"regexp"
	"slices"
)

// Karpenter's core v1.8.0 shares a map without a lock, in pkg/state/nodepoolhealth, and so dies now and then when it
// first sees two pools at once. In a cluster the kubelet starts it again.
const knownCrash = "Karpenter crashed with concurrent map writes in nodepoolhealth, a defect of v1.8, " +
	"and was started again."

var knownCrashTrace = regexp.MustCompile(`(?m)^fatal error: concurrent map .*\n\ngoroutine .*\n(?:.+\n){0,8}?` +
	`sigs\.k8s\.io/karpenter/pkg/state/nodepoolhealth\.State\.`)

// Karpenter exits on purpose when it cannot reach EC2, loses its lease or refuses its feature gates.
// It also does when a call at its start is throttled three times in a row.
var deliberateExit = regexp.MustCompile(`api connectivity check failed|leader election lost|parsing feature gates|` +
	`panic: .*exceeded maximum number of attempts.*(RequestLimitExceeded|Throttling)`)

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// restartsAfter reports whether a log shows, after an offset, an end after which the program is started again.
// Any other ends the run. For the known crash it keeps a remark for the report.
func (s *Sandbox) restartsAfter(log string, from int64) bool {
	content, _ := os.ReadFile(log)
	if content = content[min(from, int64(len(content))):]; !knownCrashTrace.Match(content) {
		return deliberateExit.Match(content)
	}
	s.knownCrashes.Add(1)
	return true
}

// TakeRemarks returns what has happened since it was last called that a report should mention.
func (s *Sandbox) TakeRemarks() []string {
	remarks := slices.Repeat([]string{knownCrash}, int(s.knownCrashes.Swap(0)))
	if !s.Burst.HasVMStack() {
		remarks = append(remarks, "It ran without KubeVirt and kube-ovn.")
	}
	if exposure := s.exposure.Load(); exposure != nil {
		remarks = append(remarks, *exposure)
	}
	return remarks
}
