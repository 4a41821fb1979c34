package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/harness"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// ClusterOptions are the flags for a real cluster.
type ClusterOptions struct {
	Kubeconfig, Context, Config string
	Zone, Controllers, Settings bool
}

// BindConnection adds the flags that choose the cluster.
func (o *ClusterOptions) BindConnection(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "cluster: path of the kubeconfig")
	flags.StringVar(&o.Context, "context", "", "cluster: the kubeconfig's context; the current one is never assumed")
}

// Bind adds --config too.
func (o *ClusterOptions) Bind(flags *pflag.FlagSet) {
	o.BindConnection(flags)
	flags.StringVar(&o.Config, "config", "",
		"cluster: file with the pools to copy, the taint, images, cloud, budgets and caps")
}

// BindConsents adds the --allow- flags.
func (o *ClusterOptions) BindConsents(flags *pflag.FlagSet) {
	flags.BoolVar(&o.Zone, string(target.ConsentZone), false,
		"cluster: let specs cut off a whole zone, with everyone's nodes in it")
	flags.BoolVar(&o.Controllers, string(target.ConsentControllers), false,
		"cluster: let specs restart, change or starve Karpenter and kube-ovn")
	flags.BoolVar(&o.Settings, string(target.ConsentSettings), false, "cluster: let specs change KubeVirt's settings")
}

// Consents lists those that were given.
func (o *ClusterOptions) Consents() (given []target.Consent) {
	for consent, set := range map[target.Consent]bool{
		target.ConsentZone: o.Zone, target.ConsentControllers: o.Controllers, target.ConsentSettings: o.Settings,
	} {
		if set {
			given = append(given, consent)
		}
	}
	slices.Sort(given)
	return given
}

func (o *ClusterOptions) load() (cluster.Options, error) {
	config, err := cluster.ReadConfig(o.Config)
	return cluster.Options{Kubeconfig: o.Kubeconfig, Context: o.Context, Config: config, Consents: o.Consents()}, err
}

// connect changes nothing. The caller closes the cluster.
func connect(
	ctx context.Context, wanted cluster.Options, options session.Options,
) (*cluster.Cluster, *harness.Harness, error) {
	opened, err := cluster.Open(ctx, wanted)
	if err != nil {
		return nil, nil, err
	}
	connected, err := harness.Connect(ctx, opened, options)
	if err != nil {
		opened.Close()
		return nil, nil, err
	}
	return opened, connected, nil
}

// prepareCluster refuses all that it can before anything is changed.
func (p *Plan) prepareCluster(ctx context.Context, options Options, specs []session.Spec) error {
	_, byDefault := sandbox.KarpenterVersions()
	programs := maps.Clone(options.Programs)
	delete(programs, "kubectl")
	if options.Setups != nil || cmp.Or(chosen(options.Karpenter), byDefault) != byDefault || options.Memory != "" ||
		chosen(options.KubeVirt) != "" || options.upgrade() != "" || len(programs) > 0 || options.Throttle != 0 {
		return errors.New("--setup, --karpenter, --karpenter-memory, --kubevirt, --cloud-throttle, --upgrade-from, " +
			"--upgrade-kubevirt-from and --program are for a sandbox; a real cluster is tested as it is")
	}
	if options.Repository.Given() {
		return errors.New("--cluster, --remote and --var go with a repository as --setup; --context chooses a real cluster")
	}
	wanted, err := options.Cluster.load()
	if err != nil {
		return err
	}
	// A sweep pulls nothing, so reading the configuration does not ask for the auth file.
	p.mirror = target.Limits{Images: wanted.Config.Images, Disks: wanted.Config.Disks}.Mirror()
	logins, unreadable := p.mirror.Registries()
	p.logins = logins
	wanted.Kubectl = options.Programs["kubectl"]
	const own = "the cluster's own"
	if options.ReportDir != "" && !options.DryRun {
		if err := p.begin(cluster.Name, reports.Setup{Name: own}); err != nil {
			return err
		}
	}
	opened, err := cluster.Inspect(ctx, wanted)
	if err = errors.Join(unreadable, err); opened == nil {
		return err
	}
	defer opened.Close()
	p.Cluster, p.caps = &wanted, opened.Limits().Caps
	notes, refusals := p.previewOn(ctx, opened, specs, options.DryRun)
	for _, note := range append(opened.Notes, notes...) {
		fmt.Fprint(p.progress, text.Printable(text.Wrap("note: ", note)))
	}
	p.Record.Target = reports.Target(opened.Describe())
	p.Record.Setup = reports.Setup{Name: cmp.Or(opened.SandboxSetup, own), Digest: p.preview.Digest}
	return errors.Join(err, refusals)
}

func (p *Plan) previewOn(
	ctx context.Context, opened *cluster.Cluster, specs []session.Spec, dryRun bool,
) (notes []string, err error) {
	connected, err := harness.Connect(ctx, opened, session.Options{RunID: p.Record.ID})
	if err != nil {
		return nil, err
	}
	p.whySkipped = connected.WhySkipped
	p.preview, notes, err = connected.Preview(ctx, specs)
	if !dryRun {
		// A real run looks for leftovers once it has the Lease, when it knows that their run is dead.
		return notes, err
	}
	leftovers, unseen := connected.Leftovers(ctx)
	if len(leftovers) > 0 {
		err = errors.Join(err, fmt.Errorf("another run has %s there; if it is over, `%s` removes that",
			text.List(leftovers), p.SweepCommand))
	}
	// A right that the look lacks is in the list already.
	return notes, cmp.Or(err, unseen)
}

func announceWait(progress io.Writer) func(string, time.Duration) {
	return func(holder string, longest time.Duration) {
		fmt.Fprintf(progress, "%s has the Lease; watching for up to %s whether it is alive\n", text.Printable(holder),
			longest)
	}
}

func (o *ClusterOptions) sweepCommand() string {
	command := "shakedown sweep --context " + text.ShellWord(o.Context)
	if o.Kubeconfig != "" {
		command += " --kubeconfig " + text.ShellWord(o.Kubeconfig)
	}
	if o.Config != "" {
		command += " --config " + text.ShellWord(o.Config)
	}
	return command
}

func (w *worker) claimCluster(ctx context.Context, options session.Options) (err error) {
	if w.cluster, w.harness, err = connect(ctx, *w.plan.Cluster, options); err != nil {
		return err
	}
	if err := w.cluster.Claim(ctx, "run "+options.RunID, announceWait(w.progress)); err != nil {
		return err
	}
	leftovers, err := w.harness.Leftovers(ctx)
	if err == nil && len(leftovers) > 0 {
		return fmt.Errorf("an earlier run has left %s behind; `%s` removes that",
			text.List(leftovers), w.plan.SweepCommand)
	}
	return err
}

// clusterTrouble is why no further spec may run on a real cluster, or nil.
func (w *worker) clusterTrouble() error {
	cause := context.Cause(w.cluster.Halted())
	if !w.harness.Dirty {
		return cause
	}
	if w.cluster.Context().Err() == nil {
		cause = errors.Join(cause, errors.New("the clean-up failed: "+w.harness.CleanupError))
	}
	return w.plan.mayHaveLeft(cause)
}

func (p *Plan) mayHaveLeft(cause error) error {
	return fmt.Errorf("%w\nnodes may be left running; `%s` removes them", cause, p.SweepCommand)
}

// Sweep removes what dead runs have left on a cluster. It refuses while a run is alive there.
func Sweep(ctx context.Context, options ClusterOptions, dryRun bool, out, progress io.Writer) error {
	wanted, err := options.load()
	if err != nil {
		return err
	}
	opened, connected, err := connect(ctx, wanted, session.Options{})
	if err != nil && !errors.Is(err, account.ErrOther) && (wanted.Config.AWS != nil || wanted.Config.Azure != nil) {
		return fmt.Errorf("%w\nwithout --config, a sweep does all that needs no access to the cloud", err)
	} else if err != nil {
		return err
	}
	defer opened.Close()
	if !dryRun {
		if err := opened.Claim(ctx, "a sweep", announceWait(progress)); err != nil {
			return fmt.Errorf("nothing was swept: %w", err)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer harness.CancelWith(opened.Context(), cancel)()
	leftovers, failures := connected.Leftovers(ctx)
	for _, namespace := range leftovers {
		if dryRun {
			fmt.Fprintln(out, "found", namespace)
			continue
		}
		fmt.Fprintln(progress, "sweeping", namespace)
		if err := connected.Sweep(ctx, namespace); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", namespace, err))
		} else {
			fmt.Fprintln(out, "swept", namespace)
		}
	}
	switch {
	case failures != nil:
		return errors.Join(context.Cause(ctx), failures)
	case len(leftovers) == 0:
		fmt.Fprintln(out, "no run has left anything")
	case opened.Provider() == nil:
		fmt.Fprint(progress, text.Wrap("note: ",
			"Without access to the cloud, machines that Karpenter has lost track of were not looked for."))
	}
	return nil
}
