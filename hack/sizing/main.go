// Command sizing runs the bursts behind the tables in docs/sizing.md, and rewrites those.
// It keeps the runs that it finds done. An argument names the one spec whose table is wanted.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/hack/table"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
)

const ownPools, openPool, ofVMs = "burst", "burst-open-pool", "burst-vms"

type burst struct {
	version          string
	nodes, pods, vms int
}

func bursts(spec string) (all []burst) {
	versions, byDefault := sandbox.KarpenterVersions()
	switch spec {
	case openPool:
		return []burst{{versions[0], 1500, 18000, 0}, {byDefault, 25, 300, 0}, {byDefault, 1500, 18000, 0}}
	case ofVMs:
		return []burst{{version: byDefault, vms: 8000}}
	}
	for _, version := range versions {
		all = append(all, burst{version, 50, 600, 0}, burst{version, 250, 3000, 0})
		if version == byDefault {
			all = append(all, burst{version, 500, 500, 0}, burst{version, 1500, 18000, 0})
		}
	}
	return all
}

type column struct{ title, measurement, unit string }

func columns(spec string) []column {
	all := []column{
		{"Nodes", "nodes", ""}, lo.Ternary(spec == ofVMs, column{"VMs", "vms", ""}, column{"Pods", "pods", ""}),
		{"All running", "secondsToRunning", " s"}, {"Peak memory", "karpenterPeakMiB", " MiB"},
		{"Peak live heap", "karpenterPeakHeapMiB", " MiB"},
	}
	if spec != ofVMs {
		all = append(all, column{"Its CPU", "karpenterCPUSeconds", " s"}, column{"Cloud calls", "cloudCalls", ""})
	}
	if spec == openPool {
		all = append(all, column{"Most claims without a node", "peakClaimsWithoutNode", ""})
	}
	return all
}

func main() {
	specs := []string{openPool, ownPools, ofVMs}
	if len(os.Args) > 2 || (len(os.Args) == 2 && !slices.Contains(specs, os.Args[1])) {
		fmt.Fprintf(os.Stderr, "usage: sizing [%s]\n", strings.Join(specs, " | "))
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
	head := []string{"Karpenter"}
	for _, c := range columns(spec) {
		head = append(head, c.title)
	}
	var rows [][]string
	for _, b := range bursts(spec) {
		measured, err := b.run(spec)
		if err != nil {
			return fmt.Errorf("%s on %s: %w", spec, b.version, err)
		}
		row := []string{b.version}
		for _, c := range columns(spec) {
			row = append(row, fmt.Sprintf("%.0f%s", measured[c.measurement], c.unit))
		}
		rows = append(rows, row)
	}
	return table.Rewrite("docs/sizing.md", head, rows)
}

func (b burst) run(spec string) (measured map[string]float64, err error) {
	name := fmt.Sprint(b.nodes, "-", b.pods)
	size := []string{fmt.Sprint("--nodes=", b.nodes), fmt.Sprint("--pods=", b.pods)}
	switch spec {
	case openPool:
		name, size = name+"-open", append(size, "--karpenter-memory=12Gi")
	case ofVMs:
		name, size = fmt.Sprint(b.vms, "-vms"), []string{fmt.Sprint("--vms=", b.vms)}
	}
	dir := filepath.Join("_artifacts", "sizing", b.version+"-"+name)
	run, err := table.Run(dir, append(size, "--label-filter=scale", "--focus=^"+spec+"$", "--karpenter="+b.version)...)
	if err != nil {
		return nil, err
	} else if !run.Passed() {
		return nil, fmt.Errorf("the burst in %s did not pass; remove that folder to run it again", dir)
	}
	return run.Specs[0].Measurements, nil
}
