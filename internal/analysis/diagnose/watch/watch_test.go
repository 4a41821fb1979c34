package watch_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose/watch"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

// A script plays one look a minute. S is stuck, T has another VM stuck too, U only that one, and . is well.
// ! is an outage, ? has lost the right to pods, and n that to nodes. = has no change.
type script struct {
	looks string
	// minute counts on from one watcher to the next.
	minute, next int
	state        byte
	stop         context.CancelFunc
	// after is called when a look is over, with its minute.
	after  func(minute int)
	judged []int
	log    []string
}

func (s *script) Now() time.Time        { return time.Date(2026, time.March, 1, 8, s.minute, 0, 0, time.UTC) }
func (*script) Broken() <-chan struct{} { return nil }

func (s *script) Sync(ctx context.Context) (bool, error) {
	if s.after != nil {
		s.after(s.minute)
	}
	if s.looks == "" {
		s.stop()
		return false, ctx.Err()
	}
	look := s.looks[0]
	s.looks, s.minute, s.next = s.looks[1:], s.next, s.next+1
	if look == '!' {
		return false, errors.New("no route")
	} else if look != '=' {
		s.state = look
	}
	return look != '=', nil
}

const guest = `
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: NAME, namespace: lab, uid: id-of-NAME}
spec: {runStrategy: Always}
status: {printableStatus: ImagePullBackOff}
---`

func (s *script) Snapshot(context.Context) *evidence.Snapshot {
	s.judged = append(s.judged, s.minute)
	objects := "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {conditions: [{type: Ready, status: 'True'}]}}"
	objects = "---\n" + objects + "\n---"
	for _, name := range map[byte][]string{'S': {"a"}, 'T': {"a", "b"}, 'U': {"b"}}[s.state] {
		objects += strings.ReplaceAll(guest, "NAME", name)
	}
	snapshot := lo.Must(evidence.Read([]string{"-"}, strings.NewReader(objects)))
	snapshot.TakenAt, snapshot.Coverage = s.Now(), map[string]evidence.Coverage{"Node": evidence.Listed}
	switch s.state {
	case '?':
		snapshot.Gaps = append(snapshot.Gaps, evidence.Refused("pods", "forbidden"))
	case 'n':
		delete(snapshot.Coverage, "Node")
	}
	return snapshot
}

// play fills in what a test has left out of a watcher, and runs it to the end of some looks.
func (s *script) play(t *testing.T, looks string, watcher watch.Watcher) error {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.looks, s.stop = looks, stop
	watcher.Cluster, watcher.Interval, watcher.StuckFor = s, time.Nanosecond, 2*time.Minute
	watcher.Log, watcher.Show = func(line string) { s.log = append(s.log, line) }, func(finding.Report) {}
	watcher.Store = cmp.Or(watcher.Store, newStore(t))
	return watcher.Run(ctx)
}

func newStore(t *testing.T) watch.Store {
	t.Helper()
	return watch.Store{Dir: t.TempDir(), MaxBundles: 9, MaxMiB: 1}
}

// saved returns the minutes of the bundles that are left.
func saved(t *testing.T, looks string, store watch.Store) (minutes []string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(new(script).play(t, looks, watch.Watcher{Store: store})).To(Succeed())
	names, err := store.Names()
	g.Expect(err).NotTo(HaveOccurred())
	for _, name := range names {
		minutes = append(minutes, name[len("stall-20260301T08"):][:2])
	}
	return minutes
}

func TestOnlyTimeHasAClusterAtRestJudged(t *testing.T) {
	for looks, minutes := range map[string][]int{".===========.=": {0, 5, 10, 12}, ".==S===": {0, 3, 4, 5, 6}} {
		var s script
		NewWithT(t).Expect(s.play(t, looks, watch.Watcher{})).To(Succeed())
		NewWithT(t).Expect(s.judged).To(Equal(minutes))
	}
}

func TestOnlyAClusterThatWasNeverSeenEndsTheWatcher(t *testing.T) {
	g, watcher := NewWithT(t), watch.Watcher{Store: newStore(t), Identity: "a"}
	g.Expect(new(script).play(t, "!.", watcher)).To(MatchError("no route"))
	g.Expect(new(script).play(t, ".!", watcher)).To(Succeed())
	g.Expect(new(script).play(t, "!.", watcher)).To(Succeed())
}

func TestEachStuckVMGetsAnEventUntilItIsFree(t *testing.T) {
	var s script
	var written []string
	write := func(_ context.Context, event *corev1.Event) error {
		written = append(written, fmt.Sprint(s.minute, " ", event.InvolvedObject.UID))
		NewWithT(t).Expect(event.Message).To(ContainSubstring("shakedown explain image-pull-failed"))
		if s.minute == 2 {
			return errors.New("timeout")
		} else if event.InvolvedObject.Name == "b" {
			return apierrors.NewForbidden(corev1.Resource("events"), "", errors.New("no"))
		}
		return nil
	}
	looks := "SSSS" + strings.Repeat("T", 31) + strings.Repeat(".", 35)
	NewWithT(t).Expect(s.play(t, looks, watch.Watcher{WriteEvent: write})).To(Succeed())
	NewWithT(t).Expect(written).To(Equal([]string{"2 id-of-a", "3 id-of-a", "6 id-of-b", "33 id-of-a"}))
	NewWithT(t).Expect(s.log).To(ContainElement(ContainSubstring("may not create events")))
}

func TestABlindWatcherKeepsItsFaultsAndCallsNothingWell(t *testing.T) {
	g, scrapes := NewWithT(t), map[int]string{}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	s := script{minute: -1, after: func(minute int) {
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		scrapes[minute] = string(lo.Must(io.ReadAll(response.Body)))
	}}
	g.Expect(s.play(t, "TTT!??nn..", watch.Watcher{Metrics: listener})).To(Succeed())
	stuck := And(ContainSubstring(`shakedown_stuck_subjects{cause="image-pull-failed"} 2`), ContainSubstring(
		`shakedown_fault_subjects{cause="image-pull-failed",subject_kind="VirtualMachine",subject_name="a",`))
	sees := And(ContainSubstring("shakedown_blind 0"), ContainSubstring(`{cause="unknown"} 0`),
		ContainSubstring(`shakedown_subjects{kind="Node",state="well"} 1`))
	blind := And(ContainSubstring("shakedown_blind 1"), Not(MatchRegexp(`stuck_subjects.* 0|state="well"`)))
	for minute, shows := range map[int]OmegaMatcher{
		-1: blind, 1: And(sees, Not(stuck)), 2: And(sees, stuck), 3: And(blind, stuck), 5: And(blind, stuck),
		7: And(blind, stuck, ContainSubstring(`shakedown_unread{resource="nodes"} 1`)), 9: And(sees, Not(stuck)),
	} {
		g.Expect(scrapes[minute]).To(shows, "minute %d", minute)
	}
}

func TestEachLastingStallIsSavedOnce(t *testing.T) {
	NewWithT(t).Expect(saved(t, ".SS.S!SSSS.SSS", watch.Store{Dir: t.TempDir(), MaxBundles: 9, MaxMiB: 1})).To(
		Equal([]string{"06", "13"}))
}

func TestOnlyTheOldestOfItsOwnFilesMakeRoom(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	foreign, large := filepath.Join(dir, "notes.txt"), filepath.Join(dir, "stall-20260301T075900Z-unknown.tar.gz")
	g.Expect(errors.Join(os.WriteFile(foreign, nil, 0o600), os.WriteFile(large, make([]byte, 1<<20), 0o600))).To(
		Succeed())
	g.Expect(saved(t, "SSS", watch.Store{Dir: dir, MaxBundles: 9, MaxMiB: 1})).To(Equal([]string{"02"}))
	g.Expect(saved(t, "SSS.SSS.SSS", watch.Store{Dir: dir, MaxBundles: 2, MaxMiB: 1})).To(Equal([]string{"06", "10"}))
	g.Expect(foreign).To(BeAnExistingFile())
}
