// Package runner takes a run from its options to its reports.
package runner

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/lab"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/setup"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	"github.com/shakedown/shakedown/reports"
	suite "github.com/shakedown/shakedown/suites/scenario"
)

// Options are the flags that `shakedown run`, `shakedown sandbox up` and `ginkgo run` share.
type Options struct {
	Target              string
	Setups              []string
	Repository          setup.Repository
	Karpenter           string
	KubeVirt            string
	Memory              string
	Throttle            float64
	Programs            map[string]string
	ReportDir           string
	UpgradeFrom         string
	UpgradeKubeVirtFrom string
	WithoutFaults       bool
	DryRun              bool
	Soak                session.Parameters
	Replay              string
	Burst               session.Burst
	Cluster             ClusterOptions
	Kind                sandbox.Kind
	Workloads           []lab.Source
	Scenarios           []string

	// own is what ReadOwn made of those two.
	own   suite.Given
	shard shardFlag
	// taken is what TakeShard made of that, and whole the specs of all shards.
	taken reports.Shard
	whole []session.Spec
	flags *pflag.FlagSet
}

// CheckWorkers refuses several where there is only one cluster.
func (o *Options) CheckWorkers(workers int) error {
	if workers > 1 && o.hasOneCluster() {
		return errors.New("--procs needs a cluster for each worker; on one, specs would disturb each other")
	}
	return nil
}

func (o *Options) hasOneCluster() bool { return o.Target == cluster.Name || o.Kind.Cluster != "" }

// auto leaves a version to the setup.
const auto = "auto"

// chosen is empty for a version that is left to the setup.
func chosen(version string) string { return lo.Ternary(version == auto, "", version) }

// BindSandboxFlags adds the flags that say what a sandbox runs.
func (o *Options) BindSandboxFlags(flags *pflag.FlagSet) {
	versions, byDefault := sandbox.KarpenterVersions()
	flags.StringArrayVar(&o.Setups, "setup", nil,
		"configuration under test: "+strings.Join(fixtures.SetupNames(), ", ")+
			` or the path of your manifests, repository or dump; repeat it to layer (default "`+fixtures.Recommended+`")`)
	o.Repository.Bind(flags)
	flags.StringVar(&o.Karpenter, "karpenter", auto, strings.Join(versions, ", ")+
		", another tag, or the path of an executable or a checkout; auto is the setup's, or else "+byDefault)
	flags.StringVar(&o.KubeVirt, "kubevirt", auto, strings.Join(sandbox.KubeVirtSeries(), ", ")+
		", or a tag of one of them; auto is the setup's, or else the newest that is pinned and builds on this system")
	flags.StringVar(&o.Memory, "karpenter-memory", "",
		"Karpenter's memory limit, as in 2Gi; past it, it is killed and started again (default: none)")
	flags.Float64Var(&o.Throttle, "cloud-throttle", 0,
		"the share of all calls that the cloud throttles, as in 0.2 (default: 0.05 of shakedown's own)")
	flags.StringToStringVar(&o.Programs, "program", nil,
		"use an executable instead of a pinned build or a stand-in, as in etcd=PATH or kube-ovn-controller=PATH")
}

// BindFlags adds all flags.
func (o *Options) BindFlags(to *pflag.FlagSet) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.flags = flags
	defer to.AddFlagSet(flags)
	o.BindSandboxFlags(flags)
	o.BindOwnFlags(flags)
	flags.StringVar(&o.Target, "target", sandbox.Name, "where specs run: sandbox, kind, or cluster for a real one")
	flags.StringVar(&o.Kind.Image, "kind-image", "",
		"kind: the node image, such as that of node-image (default: a pinned public one)")
	flags.StringVar(&o.Kind.Cluster, "kind-cluster", "",
		"kind: run on one cluster of this name and keep it; if it is there, it is emptied and used again")
	o.Cluster.Bind(flags)
	o.Cluster.BindConsents(flags)
	flags.StringVar(&o.UpgradeFrom, "upgrade-from", "",
		"rehearse the upgrade from this version or path to --karpenter and back, instead of the other specs")
	flags.StringVar(&o.UpgradeKubeVirtFrom, "upgrade-kubevirt-from", "",
		"rehearse the upgrade from this version to --kubevirt, instead of the other specs")
	flags.BoolVar(&o.WithoutFaults, "without-faults", false,
		"inject no fault, to see that every spec that needs one is then inconclusive")
	flags.DurationVar(&o.Soak.Duration, "duration", 0, "soak: take no further step after this time")
	flags.IntVar(&o.Soak.Steps, "steps", 0, "soak: end after so many steps (default 300, if nothing else ends it)")
	flags.IntVar(&o.Soak.Cycles, "cycles", 0, "soak: end after so many labs were deployed and torn down")
	flags.StringVar(&o.Replay, "replay", "", "soak: repeat the steps in this file, or those of the run in this folder")
	flags.IntVar(&o.Burst.Nodes, "nodes", 0,
		fmt.Sprintf("scale: how many pods of a burst each need a node of their own (default %d)", usualNodes))
	flags.IntVar(&o.Burst.Pods, "pods", 0,
		fmt.Sprintf("scale: how many pods a burst has in all (default %d for each node)", podsPerNode))
	flags.IntVar(&o.Burst.VMs, "vms", 0, fmt.Sprintf("scale: how many VMs a burst of VMs has (default %d)", usualVMs))
	flags.DurationVar(&o.Burst.LaunchTime, "launch-time", 0,
		"scale: how long the cloud of burst-open-pool takes to answer a launch (default 3s)")
	flags.Var(&o.shard, "shard", "run only this part of the selected specs, as in 2/4; signoff joins the parts")
	flags.StringVar(&o.ReportDir, "report-dir", "",
		"folder for run.json, junit.xml, report.html and the evidence (default _artifacts/RUN)")
}

// notBlank keeps an unset shell variable from choosing a flag's default.
type notBlank struct{ pflag.Value }

func (v notBlank) Set(value string) error {
	if strings.TrimSpace(value) == "" {
		return errors.New("it is empty; give a value, or leave the flag out")
	}
	return v.Value.Set(value)
}

// String is also called on the zero value, by the flag package's help.
func (v notBlank) String() string {
	if v.Value == nil {
		return ""
	}
	return v.Value.String()
}

// BindGoFlags adds all flags to a test binary.
func BindGoFlags(flags *flag.FlagSet) *Options {
	options, own := &Options{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	options.BindFlags(own)
	own.VisitAll(func(f *pflag.Flag) {
		value := f.Value
		if value.Type() != "bool" {
			value = notBlank{value}
		}
		// controller-runtime has added its own --kubeconfig.
		if taken := flags.Lookup(f.Name); taken != nil {
			taken.Value, taken.Usage = value, f.Usage
		} else {
			flags.Var(value, f.Name, f.Usage)
		}
	})
	return options
}

// given writes the flags that differ from their defaults, and whose help starts with a prefix, as --name=value.
func (o *Options) given(prefix string) (all []string) {
	cmp.Or(o.flags, &pflag.FlagSet{}).VisitAll(func(f *pflag.Flag) {
		pairs, repeated := f.Value.(setup.Pairs)
		switch name := "--" + f.Name; {
		case f.Value.String() == f.DefValue || f.Name == "report-dir" || !strings.HasPrefix(f.Usage, prefix):
		case f.Name == "values", f.Name == "shard":
		case f.Name == "workload":
			all = append(all, paths{sources: &o.Workloads}.flags()...)
		case f.Name == "setup" || f.Name == "scenario":
			for _, path := range lo.Ternary(f.Name == "setup", o.Setups, o.Scenarios) {
				all = append(all, name+"="+path)
			}
		case repeated:
			for _, pair := range pairs.All() {
				all = append(all, name+"="+pair)
			}
		case f.Name == "program":
			for _, program := range slices.Sorted(maps.Keys(o.Programs)) {
				all = append(all, name+"="+program+"="+o.Programs[program])
			}
		case f.Value.Type() == "bool":
			all = append(all, name)
		default:
			all = append(all, name+"="+f.Value.String())
		}
	})
	return all
}

// SandboxOptions loads the setup.
func (o *Options) SandboxOptions() (sandbox.Options, error) {
	loaded, err := setup.Load(o.Setups, o.Repository)
	options := sandbox.Options{
		Karpenter: chosen(o.Karpenter), KubeVirt: chosen(o.KubeVirt), Programs: o.Programs, Setup: loaded,
		UpgradeFrom: o.UpgradeFrom, UpgradeKubeVirtFrom: o.UpgradeKubeVirtFrom, KarpenterMemory: o.Memory,
		Throttle: o.Throttle,
	}
	if o.Target == sandbox.KindName {
		options.Kind = &o.Kind
	}
	return options, err
}
