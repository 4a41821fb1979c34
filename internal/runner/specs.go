package runner

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/samber/lo"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/reports"
	suite "github.com/shakedown/shakedown/suites/scenario"
)

const (
	suiteName = "shakedown"
	// DefaultFilter leaves out the areas that take long.
	DefaultFilter = "!soak && !scale"
)

// areas is the order of listings. Those of another module's come first.
var areas = []string{
	"lifecycle", "scheduling", "interruption", "network", "storage", "controller", "rightsizing", "soak", "scale",
	session.AreaScenario,
}

// smoke is in the order in which these specs hand their nodes on. The first needs none to be there, and the last
// fills them.
var smoke = []string{
	"linux-first-start", "windows-stop-start", "linux-restart", "windows-pause", "linux-run-always",
	"windows-migrates-on-drain", "address-never-held-twice", "windows-on-full-cluster",
}

// `make footprints` writes this.
//
//go:embed footprints.json
var recordedFootprints []byte

var footprints = sync.OnceValue(func() (all map[string]reports.Footprint) {
	utilruntime.Must(json.Unmarshal(recordedFootprints, &all))
	return all
})

// `make footprints` writes this too.
//
//go:embed seconds.json
var recordedSeconds []byte

var seconds = sync.OnceValue(func() (all map[string]int) {
	utilruntime.Must(json.Unmarshal(recordedSeconds, &all))
	return all
})

// shortSpec is what a spec takes apart from its waits, in seconds.
const shortSpec = 15

func idsOf(specs []session.Spec) []string {
	return lo.Map(specs, func(spec session.Spec, _ int) string { return spec.ID })
}

// anyOf matches the texts of some specs.
func anyOf(ids []string) string { return ` \[(` + strings.Join(ids, "|") + `)\]$` }

var titleAndID = regexp.MustCompile(`^(.*?)(?: \[([a-z0-9-]+)\])?$`)

func split(text string) (title, id string) {
	parts := titleAndID.FindStringSubmatch(strings.ReplaceAll(text, "\n", " "))
	return parts[1], parts[2]
}

// The smoke specs get their label, and lead in their own order. The others follow by priority, and the seed orders
// those that are alike.
var _ = ginkgo.AddTreeConstructionNodeArgsTransformer(
	func(_ types.NodeType, _ ginkgo.Offset, text string, args []any) (string, []any, []error) {
		if _, id := split(text); slices.Contains(smoke, id) {
			args = append(args, ginkgo.Label(session.LabelSmoke), ginkgo.SpecPriority(math.MaxInt32-slices.Index(smoke, id)))
		} else if recorded, known := seconds()[id]; known {
			args = append(args, priorityOf(id, recorded))
		}
		return text, args, nil
	})

// priorityOf scatters the short specs among the long ones. Those mostly wait, and these mostly take CPU,
// so in order of length the cores would first idle and then be swamped.
// None comes among the longest, which run while the sandboxes start, and a fifth stay to fill the end.
func priorityOf(id string, seconds int) ginkgo.SpecPriority {
	const short, from, scatter = 45, 38, 37
	if drawn := from + int(crc32.ChecksumIEEE([]byte(id))%scatter); seconds < short && drawn >= short {
		seconds = drawn
	}
	return ginkgo.SpecPriority(seconds - seconds%shortSpec)
}

func specOf(report types.SpecReport) (spec session.Spec) {
	spec.Title, spec.ID = split(report.LeafNodeText)
	spec.Smoke, spec.Footprint = slices.Index(smoke, spec.ID)+1, footprints()[spec.ID]
	waits := lo.Ternary(spec.Smoke == 0, report.SpecPriority, 0)
	spec.Takes = time.Duration(cmp.Or(seconds()[spec.ID], shortSpec+waits)) * time.Second
	var others []string
	for _, label := range report.Labels() {
		switch key, value, _ := strings.Cut(label, ":"); {
		case key == "needs":
			spec.Needs = append(spec.Needs, framework.Feature(value))
		case key == "changes":
			spec.Changes = append(spec.Changes, target.SharedState(value))
		case label == framework.RestartsKarpenter[0]:
			spec.RestartsKarpenter = true
		case label == session.KindDrill || label == session.KindConformance:
			spec.Kind = label
		case label == "Serial": // Ginkgo adds this.
		case spec.Area == "":
			spec.Area = label
		default:
			others = append(others, label)
		}
	}
	spec.Kind = cmp.Or(spec.Kind, session.KindConformance)
	spec.Labels = append([]string{spec.Area, spec.Kind}, others...)
	suite.Describes(&spec)
	return spec
}

// preview lists the specs that a configuration selects. Ginkgo then forgets all nodes that are outside a container.
func preview(config types.SuiteConfig) []types.SpecReport {
	// Ginkgo would go on catching these.
	defer signal.Reset(os.Interrupt, syscall.SIGTERM)
	all := ginkgo.PreviewSpecs(suiteName, config).SpecReports.
		WithLeafNodeType(types.NodeTypeIt).WithState(types.SpecStatePassed)
	slices.SortFunc(all, func(a, b types.SpecReport) int {
		x, y := specOf(a), specOf(b)
		return cmp.Or(slices.Index(areas, x.Area)-slices.Index(areas, y.Area), cmp.Compare(x.Kind, y.Kind),
			cmp.Compare(a.FileName(), b.FileName()), a.LineNumber()-b.LineNumber(), cmp.Compare(x.ID, y.ID))
	})
	return all
}

// specsOf also says what keeps specs from being told apart, or from running.
func specsOf(previews []types.SpecReport) (specs []session.Spec, flaws error) {
	for _, report := range previews {
		spec := specOf(report)
		if spec.ID == "" || spec.Area == "" || len(report.ContainerHierarchyTexts) == 0 ||
			slices.ContainsFunc(specs, func(other session.Spec) bool { return other.ID == spec.ID }) {
			flaws = errors.Join(flaws, fmt.Errorf("%s: a spec must be in a Describe, have an area's label, "+
				"and end in an id of its own, as in [my-spec]", report.LeafNodeLocation))
		}
		specs = append(specs, spec)
	}
	return specs, flaws
}

// Specs lists those that the program carries. It must come before any signal is caught.
var Specs = sync.OnceValue(func() []session.Spec {
	specs, flaws := specsOf(preview(types.NewDefaultSuiteConfig()))
	utilruntime.Must(flaws)
	return specs
})

// IsUpgrade reports whether a spec runs in the place of all others, under a flag that asks for it.
func IsUpgrade(spec session.Spec) bool { return upgradeOf(spec) != "" }

// upgrades are the needs of such specs.
var upgrades = []framework.Feature{framework.TwoKarpenters, framework.TwoKubeVirts}

func upgradeOf(spec session.Spec) framework.Feature {
	return lo.FirstOrEmpty(lo.Intersect(upgrades, spec.Needs))
}

// upgrade is the need of the spec that the flags ask for, or empty.
func (o *Options) upgrade() framework.Feature {
	switch {
	case o.UpgradeFrom != "":
		return framework.TwoKarpenters
	case o.UpgradeKubeVirtFrom != "":
		return framework.TwoKubeVirts
	}
	return ""
}

// Filter is the label filter that holds when none is given.
func (o *Options) Filter() string {
	switch {
	case len(o.Scenarios) > 0:
		return session.AreaScenario
	case o.Target != cluster.Name:
		return DefaultFilter
	case len(o.Workloads) > 0:
		return "lifecycle"
	}
	return session.LabelSmoke
}

// Select returns the specs that match a label filter and whose id or title matches a pattern.
func (o *Options) Select(filter, focus string) ([]session.Spec, error) {
	matches, err := types.ParseLabelFilter(filter)
	if err != nil {
		return nil, fmt.Errorf("--label-filter %q is not valid: "+
			"join labels with &&, || and !, as in 'scheduling && !drill'", filter)
	}
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	selected := slices.DeleteFunc(slices.Clone(Specs()), func(spec session.Spec) bool {
		return upgradeOf(spec) != o.upgrade() || !o.admits(spec) || !matches(spec.Labels) ||
			(!pattern.MatchString(spec.ID) && !pattern.MatchString(spec.Title))
	})
	if len(selected) > 0 {
		return selected, nil
	}
	asked := fmt.Sprintf("--label-filter %q", filter)
	if focus != "" {
		asked += fmt.Sprintf(" and --focus %q", focus)
	}
	if len(o.Workloads)+len(o.Scenarios) > 0 {
		return nil, fmt.Errorf("no spec matches %s; your labs and scenarios have specs of their own, which "+
			"`shakedown list` shows with the same --workload and --scenario", asked)
	}
	return nil, fmt.Errorf("no spec matches %s; `shakedown list` shows them all", asked)
}
