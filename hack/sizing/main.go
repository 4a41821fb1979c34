// Command sizing runs the bursts behind the tables in docs/sizing.md, and rewrites those.
// It keeps the runs that it finds done. An argument names the one spec whose table is wanted.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/shakedown/shakedown/hack/table"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
)

const ownPools, openPool = "burst", "burst-open-pool"

type burst struct {
	version     string
	nodes, pods int
}

func bursts(spec string) (all []burst) {
	versions, byDefault := sandbox.KarpenterVersions()
	if spec == openPool {
		return []burst{{versions[0], 1500, 18000}, {byDefault, 25, 300}, {byDefault, 1500, 18000}}
	}
	for _, version := range versions {
		all = append(all, burst{version, 50, 600}, burst{version, 250, 3000})
		if version == byDefault {
			all = append(all, burst{version, 500, 500}, burst{version, 1500, 18000})
		}
	}
	return all
}

func main() {
	specs := []string{openPool, ownPools}
	if len(os.Args) > 2 || (len(os.Args) == 2 && !slices.Contains(specs, os.Args[1])) {
		fmt.Fprintf(os.Stderr, "usage: sizing [%s | %s]\n", openPool, ownPools)
		os.Exit(2)
	} else if len(os.Args) == 2 {
		specs = os.Args[1:]
	}
	for _, spec := range specs {
		if err := rewrite(spec); err != nil {
			fmt.Fprintln(os.Stderr, "sizing:", err)
			os.Exit(1)
		}
	}
}

func rewrite(spec string) error {
	columns := []string{
		"Karpenter", "Nodes", "Pods", "All running", "Peak memory", "Peak live heap", "Its CPU", "Cloud calls",
	}
	if spec == openPool {
		columns = append(columns, "Most claims without a node")
	}
	var rows [][]string
	for _, b := range bursts(spec) {
		row, err := b.run(spec)
		if err != nil {
			return fmt.Errorf("%s with %d nodes: %w", b.version, b.nodes, err)
		}
		rows = append(rows, row[:len(columns)])
	}
	return table.Rewrite("docs/sizing.md", columns, rows)
}

func (b burst) run(spec string) (row []string, err error) {
	dir := filepath.Join("_artifacts", "sizing", fmt.Sprint(b.version, "-", b.nodes, "-", b.pods))
	flags := []string{
		"--label-filter=scale", "--focus=^" + spec + "$", "--karpenter=" + b.version,
		fmt.Sprint("--nodes=", b.nodes), fmt.Sprint("--pods=", b.pods),
	}
	if spec == openPool {
		dir += "-open"
		flags = append(flags, "--karpenter-memory=12Gi")
	}
	run, err := table.Run(dir, flags...)
	if err != nil {
		return nil, err
	} else if !run.Passed() {
		return nil, fmt.Errorf("the burst in %s did not pass; remove that folder to run it again", dir)
	}
	cell := func(name, unit string) string { return fmt.Sprintf("%.0f%s", run.Specs[0].Measurements[name], unit) }
	return []string{
		b.version, cell("nodes", ""), cell("pods", ""), cell("secondsToRunning", " s"), cell("karpenterPeakMiB", " MiB"),
		cell("karpenterPeakHeapMiB", " MiB"), cell("karpenterCPUSeconds", " s"), cell("cloudCalls", ""),
		cell("peakClaimsWithoutNode", ""),
	}, nil
}
