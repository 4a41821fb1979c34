package runner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	ginkgotypes "github.com/onsi/ginkgo/v2/types"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/suites"
)

// DefaultFilter leaves out the areas that take long.
const DefaultFilter = "!soak && !scale"

// Filter is the label filter that holds when none is given.
func (o *Options) Filter() string {
	if o.Target == cluster.Name {
		return framework.LabelSmoke
	}
	return DefaultFilter
}

// Specs lists what there is to select from.
func (o *Options) Specs() []framework.Spec {
	if o.UpgradeFrom != "" {
		return []framework.Spec{suites.Upgrade()}
	}
	return suites.All()
}

// Select returns the specs that match a label filter and whose id or title matches a pattern.
func Select(specs []framework.Spec, filter, focus string) ([]framework.Spec, error) {
	if strings.TrimSpace(filter) == "" {
		filter = DefaultFilter
	}
	matches, err := ginkgotypes.ParseLabelFilter(filter)
	if err != nil {
		return nil, fmt.Errorf("--label-filter %q is not valid: join labels with &&, || and !, as in 'scheduling && !drill'", filter)
	}
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	selected := slices.DeleteFunc(slices.Clone(specs), func(spec framework.Spec) bool {
		return !matches(spec.Labels()) || (!pattern.MatchString(spec.ID) && !pattern.MatchString(spec.Title))
	})
	if len(selected) > 0 {
		return selected, nil
	}
	asked := fmt.Sprintf("--label-filter %q", filter)
	if focus != "" {
		asked += fmt.Sprintf(" and --focus %q", focus)
	}
	return nil, fmt.Errorf("no spec matches %s; `shakedown list` shows them all", asked)
}
