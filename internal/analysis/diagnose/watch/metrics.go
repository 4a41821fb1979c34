package watch

import (
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

// faultsPerCause bounds the only series that have the names of objects.
const faultsPerCause = 20

type gauge struct{ *prometheus.Desc }

func newGauge(name, help string, labels ...string) gauge {
	return gauge{prometheus.NewDesc("shakedown_"+name, help, labels, nil)}
}

func (g gauge) at(value int, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(g.Desc, prometheus.GaugeValue, float64(value), labels...)
}

var (
	stuckGauge = newGauge("stuck_subjects", "Subjects of the faults that have lasted.", "cause")
	faultGauge = newGauge("fault_subjects", "Subjects of one fault that has lasted, named after the first of them.",
		"cause", "subject_kind", "subject_namespace", "subject_name")
	stateGauge     = newGauge("subjects", "Subjects that were judged.", "kind", "state")
	predictedGauge = newGauge("predicted_subjects", "Subjects of preflight's findings.", "cause", "severity")
	completeGauge  = newGauge("prediction_complete", "Whether preflight had all that it needs for a verdict.")
	unreadGauge    = newGauge("unread", "A resource that the watcher is refused.", "resource")
	blindGauge     = newGauge("blind", "Whether the watcher cannot vouch for the cluster.")
	lookGauge      = newGauge("last_look_timestamp_seconds", "When the watcher last knew the state of the cluster.")
)

// A meter serves the gauges of one look together, so that no scrape sees a fault missing.
type meter struct {
	registry  *prometheus.Registry
	diagnoses prometheus.Counter
	failures  *prometheus.CounterVec
	queued    prometheus.Gauge
	starts    prometheus.Histogram
	stages    *prometheus.HistogramVec
	// timed has the VMIs whose start is counted, or was over before the first look.
	timed sets.Set[types.UID]
	// patience is how long a watcher can be silent before it counts as hung.
	patience time.Duration

	mu                         sync.Mutex
	verdicts, forecast, unread []prometheus.Metric
	blind                      bool
	lookedAt                   time.Time
}

func newMeter(interval time.Duration) *meter {
	seconds := []float64{1, 2, 5, 10, 20, 30, 60, 120, 180, 300, 450, 600, 900, 1200, 1800, 3600}
	m := &meter{registry: prometheus.NewRegistry(), patience: interval + 3*time.Minute}
	add := promauto.With(m.registry)
	m.diagnoses = add.NewCounter(prometheus.CounterOpts{
		Name: "shakedown_diagnoses_total", Help: "Looks at which the cluster was judged.",
	})
	m.failures = add.NewCounterVec(prometheus.CounterOpts{
		Name: "shakedown_output_failures_total", Help: "Writes that have failed.",
	}, []string{"output"})
	m.queued = add.NewGauge(prometheus.GaugeOpts{
		Name: "shakedown_webhook_queued_posts", Help: "Posts that the webhook has not taken yet.",
	})
	m.starts = add.NewHistogram(prometheus.HistogramOpts{
		Name: "shakedown_vm_start_seconds", Help: "Time from the making of a VMI until it was ready.", Buckets: seconds,
	})
	m.stages = add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "shakedown_vm_start_stage_seconds", Help: "Time that one stage of a start took.", Buckets: seconds,
	}, []string{"stage"})
	// A series that appears with its first sample shows no increase.
	for _, to := range []output{toBundle, toEvent, toState, toWebhook} {
		m.failures.WithLabelValues(string(to))
	}
	for _, stage := range diagnose.TimedStages {
		m.stages.WithLabelValues(stage)
	}
	m.registry.MustRegister(m, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *meter) serve(listener net.Listener) (stop func()) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	// A restart does not mend the cluster, so a blind watcher is still a healthy one.
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: postFor, WriteTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	return func() { _ = server.Close() }
}

// Describe names nothing, since which gauges there are depends on the cluster.
func (*meter) Describe(chan<- *prometheus.Desc) {}

func (m *meter) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out <- blindGauge.at(lo.Ternary(m.blind || time.Since(m.lookedAt) > m.patience, 1, 0))
	if !m.lookedAt.IsZero() {
		out <- lookGauge.at(int(m.lookedAt.Unix()))
	}
	for _, metric := range slices.Concat(m.verdicts, m.forecast, m.unread) {
		out <- metric
	}
}

func (m *meter) looked() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lookedAt = time.Now()
}

// publish keeps, for a blind watcher, what is known to be stuck. Whatever would say that all is well goes.
func (m *meter) publish(known *memory, tallies []finding.Tally, seen bool) {
	var verdicts []prometheus.Metric
	subjects, faults, named := map[finding.Cause]int{}, map[finding.Cause]int{}, sets.New[string]()
	for _, f := range known.Faults {
		if f.Alert == nil {
			continue
		}
		subjects[f.Cause] += len(f.Episodes)
		if id := f.Alert.fingerprint(); faults[f.Cause] < faultsPerCause && !named.Has(id) {
			faults[f.Cause]++
			named.Insert(id)
			labels := f.Alert.Labels
			verdicts = append(verdicts, faultGauge.at(len(f.Episodes), string(f.Cause), labels["subject_kind"],
				labels["subject_namespace"], labels["subject_name"]))
		}
	}
	blind := !seen || known.Blind != nil
	for _, id := range cause.All() {
		if !blind || subjects[id] > 0 {
			verdicts = append(verdicts, stuckGauge.at(subjects[id], string(id)))
		}
	}
	for _, t := range lo.Ternary(blind, nil, tallies) {
		verdicts = append(verdicts, stateGauge.at(t.Well, t.Kind, "well"), stateGauge.at(t.OnItsWay, t.Kind, "onItsWay"),
			stateGauge.at(t.NotWell, t.Kind, "notWell"))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.verdicts, m.blind = verdicts, blind; seen {
		m.lookedAt = time.Now()
	}
}

func (m *meter) judged(snapshot *evidence.Snapshot, found diagnose.Examination) {
	m.diagnoses.Inc()
	unread := snapshot.Unread()
	if !slices.Contains(unread, "virtualmachineinstances") {
		m.timeStarts(snapshot.VMIs, found)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unread = lo.Map(unread, func(resource string, _ int) prometheus.Metric { return unreadGauge.at(1, resource) })
}

func (m *meter) timeStarts(vmis []*virtv1.VirtualMachineInstance, found diagnose.Examination) {
	timed := sets.New[types.UID]()
	for _, vmi := range vmis {
		if m.timed.Has(vmi.UID) || (m.timed == nil && vmi.IsRunning()) {
			timed.Insert(vmi.UID)
		} else if timing := found.TimeStart(vmi); timing != nil {
			timed.Insert(vmi.UID)
			for stage, took := range timing.Stages {
				m.stages.WithLabelValues(stage).Observe(took.Seconds())
			}
			if timing.Whole != nil {
				m.starts.Observe(timing.Whole.Seconds())
			}
		}
	}
	m.timed = timed
}

func (m *meter) predicted(report finding.Report, err error) {
	type key struct {
		cause    finding.Cause
		severity finding.Severity
	}
	counts := map[key]int{}
	for _, f := range report.Findings {
		counts[key{f.Cause, f.Severity}] += max(f.Count, 1)
	}
	forecast := lo.MapToSlice(counts, func(k key, count int) prometheus.Metric {
		return predictedGauge.at(count, string(k.cause), string(k.severity))
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	forecast = append(forecast, completeGauge.at(lo.Ternary(err == nil && len(report.Lacks()) == 0, 1, 0)))
	m.forecast = forecast
}
