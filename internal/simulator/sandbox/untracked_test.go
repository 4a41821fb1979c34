package sandbox

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFieldManagersStayWhereKarpenterIsMeasuredOrAUserLooks(t *testing.T) {
	g := NewWithT(t)
	g.Expect((&Config{}).untracked()).To(ContainElements("pods", "virtualmachines"))
	g.Expect((&Config{Burst: Burst{Pods: 1, VMs: true}}).untracked()).To(HaveEach(HavePrefix("virtualmachine")))
	g.Expect((&Config{Burst: Burst{Pods: 1}}).untracked()).To(BeEmpty())
	g.Expect((&Config{Audited: true}).untracked()).To(BeEmpty())
}
