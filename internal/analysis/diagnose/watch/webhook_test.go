package watch_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/analysis/diagnose/watch"
)

type posted struct {
	Labels           map[string]string
	StartsAt, EndsAt time.Time
}

// String gives the alert's name, its VM, and the times of its beginning and its end.
func (p posted) String() string {
	end := "open"
	if !p.EndsAt.IsZero() {
		end = fmt.Sprint(p.EndsAt.Sub(new(script).Now()).Minutes())
	}
	return fmt.Sprintf("%s%s %d-%s", strings.TrimPrefix(p.Labels["alertname"], "Shakedown"),
		strings.ToUpper(p.Labels["subject_name"]), p.StartsAt.Minute(), end)
}

// A receiver takes both formats. Refuse gives the status with which it turns a post down, or zero.
type receiver struct {
	*httptest.Server
	mu     sync.Mutex
	refuse func(posted) int
	taken  []string
}

func newReceiver(t *testing.T) *receiver {
	t.Helper()
	r := &receiver{refuse: func(posted) int { return 0 }}
	r.Server = httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		var group struct{ Alerts []posted }
		if body := json.NewDecoder(request.Body); request.URL.Path == "/api/v2/alerts" {
			_ = body.Decode(&group.Alerts)
		} else {
			_ = body.Decode(&group)
		}
		for _, alert := range group.Alerts {
			if status := r.refuse(alert); status != 0 {
				http.Redirect(reply, request, "/login", status)
				return
			}
			r.taken = append(r.taken, alert.String())
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) answer(refuse func(posted) int) (takenSoFar []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuse = refuse
	return r.taken
}

func always(status int) func(posted) int { return func(posted) int { return status } }

// A | in the looks is a restart.
func TestEachFaultIsPostedOnceAndAgainWhenItClears(t *testing.T) {
	for looks, posts := range map[string][]string{
		".SS.SS..":      nil,
		"SSSSS..SSS":    {"StuckA 0-open", "StuckA 0-6", "StuckA 7-open"},
		"SSS.S.S":       {"StuckA 0-open"},
		"STTTUUUU..":    {"StuckA 0-open", "StuckA 0-9"},
		"SSS|SSS|..|..": {"StuckA 0-open", "StuckA 0-7"},
		"SSS!!S":        {"StuckA 0-open"},
		"SSS!!|!!..":    {"StuckA 0-open", "Blind 3-open", "Blind 3-7", "StuckA 0-8"},
		"SSS???":        {"StuckA 0-open", "Blind 3-open"},
		"SSSn|nn":       {"StuckA 0-open", "Blind 3-open"},
		"nnnn":          nil,
	} {
		s, r, store := new(script), newReceiver(t), newStore(t)
		for part := range strings.SplitSeq(looks, "|") {
			watcher := watch.Watcher{Store: store, Identity: "a", Webhook: &watch.Webhook{URL: r.URL}}
			NewWithT(t).Expect(s.play(t, part, watcher)).To(Succeed())
		}
		NewWithT(t).Expect(r.answer(nil)).To(Equal(posts), looks)
	}
}

func TestAReceiverThatIsDownLosesNothing(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusNotFound, http.StatusFound} {
		g, s, r := NewWithT(t), new(script), newReceiver(t)
		watcher := watch.Watcher{Store: newStore(t), Identity: "a", Webhook: &watch.Webhook{URL: r.URL}}
		r.answer(always(status))
		g.Expect(s.play(t, "SSS..UUU", watcher)).To(Succeed())
		g.Expect(r.answer(always(0))).To(BeEmpty())
		g.Expect(s.play(t, "UU", watcher)).To(Succeed())
		g.Expect(r.answer(nil)).To(Equal([]string{"StuckA 0-open", "StuckA 0-4", "StuckB 5-open"}))
	}
}

func TestAPostThatIsRefusedHoldsUpOnlyItsOwnFault(t *testing.T) {
	g, r := NewWithT(t), newReceiver(t)
	r.answer(func(p posted) int { return map[string]int{"StuckA 0-open": http.StatusBadRequest}[p.String()] })
	g.Expect(new(script).play(t, "SSS..UUU", watch.Watcher{Webhook: &watch.Webhook{URL: r.URL}})).To(Succeed())
	g.Expect(r.answer(nil)).To(Equal([]string{"StuckB 5-open"}))
}

func TestAlertmanagerIsRemindedOfWhatIsOpen(t *testing.T) {
	g, r := NewWithT(t), newReceiver(t)
	g.Expect(new(script).play(t, "SSS!...", watch.Watcher{Webhook: &watch.Webhook{URL: r.URL + "/api/v2/alerts"}})).
		To(Succeed())
	g.Expect(r.answer(nil)).To(ContainElements("StuckA 0-1442", "StuckA 0-1443", "StuckA 0-1444"))
	g.Expect(r.taken[len(r.taken)-1]).To(Equal("StuckA 0-5"))
}

func TestAnotherClusterOrADamagedStateEndsNoFault(t *testing.T) {
	g, s, r := NewWithT(t), new(script), newReceiver(t)
	watcher := watch.Watcher{Store: newStore(t), Identity: "a", Webhook: &watch.Webhook{URL: r.URL}}
	g.Expect(s.play(t, "SSS", watcher)).To(Succeed())
	state, _ := filepath.Glob(filepath.Join(watcher.Store.Dir, ".watch-*"))
	other := watcher
	other.Identity = "b"
	g.Expect(s.play(t, "...", other)).To(Succeed())
	g.Expect(os.WriteFile(state[0], []byte(`{"version": 1, "faults": [null]}`), 0o600)).To(Succeed())
	g.Expect(s.play(t, "SSS", watcher)).To(Succeed())
	g.Expect(r.answer(nil)).To(Equal([]string{"StuckA 0-open", "StuckA 6-open"}))
	g.Expect(state[0] + ".unread").To(BeAnExistingFile())
}

func TestNoPartOfTheURLIsLogged(t *testing.T) {
	g, closed := NewWithT(t), httptest.NewServer(nil)
	closed.Close()
	echo := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		connection, _, _ := http.NewResponseController(reply).Hijack()
		defer connection.Close()
		fmt.Fprintf(connection, "%s\r\n\r\n", request.RequestURI)
	}))
	defer echo.Close()
	for _, server := range []string{closed.URL, echo.URL} {
		var s script
		address := strings.Replace(server, "//", "//CANARY:CANARY@", 1) + "/CANARY?a=CANARY"
		g.Expect(s.play(t, "SSS", watch.Watcher{Webhook: &watch.Webhook{URL: address}})).To(Succeed())
		g.Expect(s.log).To(And(ContainElement(HavePrefix("will try again: webhook")),
			Not(ContainElement(MatchRegexp(`CANARY|127\.0`)))))
	}
	for _, wrong := range []watch.Webhook{{URL: "CANARY"}, {URL: "http://a/CANARY\nb"}, {URLFile: "http://a/CANARY"}} {
		g.Expect(wrong.Check()).To(MatchError(And(ContainSubstring("webhook"), Not(ContainSubstring("CANARY")))))
	}
}
