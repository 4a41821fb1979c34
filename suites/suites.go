// Package suites lists all specs. They live in ordinary files, so that the binary carries them.
package suites

import (
	"slices"

	"github.com/shakedown/shakedown/framework"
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
	return slices.Concat(lifecycle.Specs(), scheduling.Specs(), interruption.Specs(), network.Specs(), controller.Specs(), rightsizing.Specs(), soak.Specs(), scale.Specs())
}
