package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose/watch"
)

// watchFlags are those of `diagnose --watch`.
type watchFlags struct {
	on, events bool
	metrics    string
	webhook    watch.Webhook
	watcher    watch.Watcher
}

func (w *watchFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&w.on, "watch", false,
		"keep looking at the cluster; report whatever stays stuck, and save a bundle of it")
	flags.DurationVar(&w.watcher.StuckFor, "stuck-for", 2*time.Minute,
		"with --watch: how long a finding must last to be reported")
	flags.DurationVar(&w.watcher.Interval, "interval", 30*time.Second, "with --watch: the time between two looks")
	flags.StringVar(&w.watcher.Store.Dir, "bundle-dir", watch.DefaultDir, "with --watch: where bundles go")
	flags.IntVar(&w.watcher.Store.MaxBundles, "max-bundles", 50, "with --watch: how many bundles to keep")
	flags.Int64Var(&w.watcher.Store.MaxMiB, "max-mib", 512, "with --watch: how much all bundles together may take")
	flags.StringVar(&w.metrics, "metrics-address", "", "with --watch: serve Prometheus metrics here, as in :9464")
	flags.BoolVar(&w.events, "events", false, "with --watch: write the cause as an Event on each stuck VM")
	flags.StringVar(&w.webhook.URL, "webhook", "",
		"with --watch: post each fault and its end to this URL, in Alertmanager's format")
	flags.StringVar(&w.webhook.URLFile, "webhook-file", "", "with --watch: read that URL from a file, before each post")
	command.MarkFlagsMutuallyExclusive("webhook", "webhook-file")
}

// refuseIdle keeps anybody from relying on alerts that would never come.
func (*watchFlags) refuseIdle(command *cobra.Command) error {
	for _, name := range []string{"metrics-address", "events", "webhook", "webhook-file"} {
		if command.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --watch", name)
		}
	}
	return nil
}

func (w *watchFlags) run(command *cobra.Command, cluster *clusterFlags, paths []string, output format) error {
	if len(paths) > 0 {
		return errors.New("--watch needs a cluster, not files")
	} else if output.name == formatHTML {
		return errors.New("--watch cannot write one page; diagnose a bundle that it has saved with -o html")
	}
	watcher := &w.watcher
	if w.webhook.URL != "" || w.webhook.URLFile != "" {
		watcher.Webhook = &w.webhook
		if err := w.webhook.Check(); err != nil {
			return err
		}
	}
	collector, err := cluster.connect(command.Context())
	if err != nil {
		return err
	}
	config := collector.Config()
	watcher.Cluster = collector.Mirror(cluster.focus)
	if w.metrics != "" || w.events || watcher.Webhook != nil {
		watcher.Identity = config.Host + " " + cluster.focus.String()
	}
	if w.events {
		client, err := corev1client.NewForConfig(config)
		if err != nil {
			return err
		}
		watcher.WriteEvent = func(ctx context.Context, event *corev1.Event) error {
			_, err := client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
			return err
		}
	}
	if w.metrics != "" {
		if watcher.Metrics, err = net.Listen("tcp", w.metrics); err != nil {
			return fmt.Errorf("--metrics-address: %w", err)
		}
		defer watcher.Metrics.Close()
	}
	watcher.Log = func(line string) {
		fmt.Fprintln(command.ErrOrStderr(), time.Now().UTC().Format(time.RFC3339), line)
	}
	watcher.Show = func(report finding.Report) { _ = showFindings(command, report, output, "") }
	// Nearly all of the heap is the cluster's objects, and by default it would grow to twice that.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(15))
	}
	// At rest, waking a second thread for each event costs more than the event.
	if os.Getenv("GOMAXPROCS") == "" {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	return watcher.Run(interruptible(command))
}
