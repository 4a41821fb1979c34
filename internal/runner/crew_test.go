package runner

import (
	"fmt"
	"io"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/shakedown/shakedown/internal/session"
)

func TestTheCrewFollowsTheWorkTheCoresAndTheMemory(t *testing.T) {
	g := NewWithT(t)
	g.Expect(crewFor(time.Hour, false, 2, 100)).To(Equal(Crew{8, 8}))
	g.Expect(crewFor(3*time.Hour, false, 2, 100)).To(Equal(Crew{18, 10}))
	g.Expect(crewFor(3*time.Hour, false, 3, 100)).To(Equal(Crew{20, 15}))
	g.Expect(crewFor(3*time.Hour, false, 2, 5)).To(Equal(Crew{5, 5}))
	g.Expect(crewFor(3*time.Hour, false, 2, 0)).To(Equal(Crew{1, 1}))
	g.Expect(crewFor(3*time.Hour, true, 2, 100)).To(Equal(Crew{4, 4}))
}

func TestARunWhosePaceCannotBeToldStartsNoWorkerThatItMightDismiss(t *testing.T) {
	for _, area := range []string{session.AreaScale, session.AreaSoak} {
		crew := new(Options).DefaultCrew([]session.Spec{{Takes: 3 * time.Hour}, {Area: area}})
		NewWithT(t).Expect(crew.Most).To(Equal(crew.Least), area)
	}
}

func TestASlowRunDismissesWorkersAndLeavesTheirSpecsToTheOthers(t *testing.T) {
	for _, c := range []struct {
		crew  Crew
		takes time.Duration
		kept  int
	}{
		{Crew{18, 10}, 65 * time.Minute, 18},
		{Crew{18, 10}, 100 * time.Minute, 13},
		{Crew{18, 10}, 10 * time.Hour, 10},
		{Crew{18, 18}, 10 * time.Hour, 18},
	} {
		specs := lo.Times(30, func(i int) session.Spec { return session.Spec{ID: fmt.Sprint(i), Takes: time.Minute} })
		all := &pool{
			job: job{Plan: &Plan{progress: io.Discard}}, crew: c.crew, left: sets.New(idsOf(specs)...),
			forecast: newForecast(specs, c.crew.Most),
		}
		all.forecast.recorded, all.forecast.actual = time.Hour, c.takes
		granted := map[int]int{}
		workers := lo.Times(c.crew.Most, func(int) func(message) bool { return all.listener(t.Context()) })
		for turn := 0; turn < 100 && all.left.Len() > 0; turn++ {
			if worker := turn % len(workers); workers[worker](message{Claim: sets.List(all.left)[0]}) {
				granted[worker]++
			}
		}
		NewWithT(t).Expect(granted).To(HaveLen(c.kept), "%+v", c)
		NewWithT(t).Expect(lo.Sum(lo.Values(granted))).To(Equal(len(specs)), "%+v", c)
	}
}
