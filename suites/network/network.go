// Package network holds the specs about kube-ovn's addresses, and the drills that tell its faults from Karpenter's.
package network

import (
	"context"
	"slices"
	"time"

	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
)

// Specs returns the area's specs.
func Specs() []framework.Spec {
	return slices.Concat(addressSpecs(), conflictDrills(), outageDrills(), lookalikeDrills(), podDrills())
}

type body = func(ctx context.Context, f *framework.Framework)

func conformance(id, title string, run body, needs ...framework.Feature) framework.Spec {
	return framework.Spec{
		ID: id, Title: title, Area: framework.Network, Kind: framework.Conformance, Run: run,
		Needs: slices.Concat(framework.NeedsOf(fixtures.Linux), []framework.Feature{framework.KubeOVN}, needs),
	}
}

func drill(id, title string, run body, needs ...framework.Feature) framework.Spec {
	spec := conformance(id, title, run, append(needs, framework.NodeOverlays)...)
	spec.Kind, spec.Waits = framework.Drill, 15*time.Second
	return spec
}

func changing(state framework.SharedState, spec framework.Spec) framework.Spec {
	spec.Changes = append(spec.Changes, state)
	return spec
}

func waitForAll(ctx context.Context, f *framework.Framework, vms []*virtv1.VirtualMachine) (vmis []*virtv1.VirtualMachineInstance) {
	for _, vm := range vms {
		vmis = append(vmis, f.WaitForRunning(ctx, vm, target.BudgetNewNode))
	}
	return vmis
}

// A site is a drill's pool and subnet.
type site struct {
	pools  framework.Pools
	lab    fixtures.Lab
	subnet string
}

func newSite(ctx context.Context, f *framework.Framework) site {
	s := site{pools: f.CreateVMPool(ctx), lab: fixtures.Lab{Name: "lab"}}
	f.DeployLab(ctx, s.lab)
	s.subnet = s.lab.Subnets(f.Namespace())[0].Name
	return s
}

// start starts a VM that asks for one of the lab's fixed addresses.
func (s site) start(ctx context.Context, f *framework.Framework, guest fixtures.Guest, name string, address int, options ...fixtures.VMOption) *virtv1.VirtualMachine {
	f.By("starting VM " + name + " with the address " + s.lab.FixedAddress(address))
	own := []fixtures.VMOption{fixtures.On(s.pools.Placement), fixtures.InSubnet(s.subnet), fixtures.WithAddress(s.lab.FixedAddress(address))}
	return f.StartVM(ctx, guest.New(name, append(own, options...)...))
}

// The reasons of the kubelet's event and of kube-ovn's own.
const (
	noSandbox = "FailedCreatePodSandBox"
	noAddress = "AcquireAddressFailed"
)

// expectOnly waits until the VM has a node and no network, and expects one finding.
func expectOnly(ctx context.Context, f *framework.Framework, vm *virtv1.VirtualMachine, cause finding.Cause) finding.Finding {
	f.WaitForEvent(ctx, vm, noSandbox)
	return f.ExpectStuck(ctx, framework.Stall{Workload: vm.Name, Budget: target.BudgetNoAddress, Cause: cause, Also: []finding.Cause{}})
}
