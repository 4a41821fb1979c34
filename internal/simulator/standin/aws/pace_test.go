package aws

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
)

func TestAtItsRealPaceEC2HasABucketForEachAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, cloud, began := NewWithT(t), New(Options{RealPace: true}), time.Now()
		admitted := func(c *Cloud, action string) int32 {
			var calls sync.WaitGroup
			var count atomic.Int32
			for range 200 {
				calls.Go(func() { count.Add(lo.Ternary[int32](c.keepPace(action, false), 1, 0)) })
			}
			calls.Wait()
			return count.Load()
		}
		g.Expect(admitted(cloud, "CreateFleet")).To(BeEquivalentTo(50))
		g.Expect(time.Since(began)).To(Equal(3 * time.Second))
		g.Expect(admitted(cloud, "CreateFleet")).To(BeEquivalentTo(15), "five a second come back")
		g.Expect(admitted(cloud, "DescribeInstances")).To(BeEquivalentTo(100))
		g.Expect(cloud.bootTime(lo.Must(ec2type.Find("c5n.metal")))).To(Equal(3 * time.Minute))
		g.Expect(admitted(New(Options{}), "CreateFleet")).To(BeEquivalentTo(200))

		began = time.Now()
		slow := New(Options{RealPace: true, FleetLatency: time.Minute})
		slow.keepPace("CreateFleet", true)
		g.Expect(time.Since(began)).To(BeNumerically("<", time.Second), "a dry run launches nothing")
		began = time.Now()
		admitted(slow, "CreateFleet")
		g.Expect(time.Since(began)).To(Equal(time.Minute))
	})
}
