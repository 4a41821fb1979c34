package runner

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/session"
)

func TestTheTimeLeftFollowsTheMachinesPace(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	specs := []session.Spec{{ID: "long", Takes: 8 * time.Minute}}
	for i := range 72 {
		specs = append(specs, session.Spec{ID: fmt.Sprint(i), Takes: time.Minute})
	}
	f := newForecast(specs, 4)
	g.Expect(f.timeLeft(now)).To(Equal(20 * time.Minute))

	for _, spec := range specs[1:41] {
		f.begin(spec.ID, now)
		f.end(spec.ID, now.Add(2*time.Minute))
	}
	g.Expect(f.timeLeft(now)).To(BeNumerically("~", 19*time.Minute, time.Minute), "half the work at half the speed")

	f = newForecast(specs[:2], 4)
	f.begin("long", now)
	g.Expect(f.timeLeft(now.Add(3*time.Minute))).To(Equal(5*time.Minute), "idle workers do not share a spec")
}
