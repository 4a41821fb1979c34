// Package suites lists all specs. They live in ordinary files, so that the binary carries them.
package suites

import (
	_ "embed"
	"encoding/json"
	"slices"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/reports"
	"github.com/shakedown/shakedown/suites/controller"
	"github.com/shakedown/shakedown/suites/interruption"
	"github.com/shakedown/shakedown/suites/lifecycle"
	"github.com/shakedown/shakedown/suites/network"
	"github.com/shakedown/shakedown/suites/rightsizing"
	"github.com/shakedown/shakedown/suites/scale"
	"github.com/shakedown/shakedown/suites/scheduling"
	"github.com/shakedown/shakedown/suites/soak"
)

// Upgrade is the spec that runs in the place of all others under --upgrade-from.
func Upgrade() framework.Spec { return controller.Upgrade() }

// All returns every other spec.
func All() []framework.Spec {
	all := slices.Concat(lifecycle.Specs(), scheduling.Specs(), interruption.Specs(), network.Specs(), controller.Specs(), rightsizing.Specs(), soak.Specs(), scale.Specs())
	var footprints map[string]reports.Footprint
	utilruntime.Must(json.Unmarshal(recordedFootprints, &footprints))
	for i, spec := range all {
		all[i].Smoke, all[i].Footprint = slices.Index(smoke, spec.ID)+1, footprints[spec.ID]
	}
	return all
}

// smoke is in the order in which these specs hand their nodes on. The first needs none to be there, and the last fills them.
var smoke = []string{
	"linux-first-start", "windows-stop-start", "linux-restart", "windows-pause", "linux-run-always",
	"windows-migrates-on-drain", "address-never-held-twice", "windows-on-full-cluster",
}

// `make footprints` writes this.
//
//go:embed footprints.json
var recordedFootprints []byte
