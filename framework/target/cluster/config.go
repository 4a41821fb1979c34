package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/images"
	"github.com/shakedown/shakedown/internal/strict"
	"github.com/shakedown/shakedown/internal/text"
)

// ConfigVersion is the version of the configuration file.
const ConfigVersion = 1

// Config is the content of the file that --config names. deploy/config.schema.json says what each key means.
type Config struct {
	Version  int                               `json:"version"`
	Pools    []string                          `json:"pools,omitempty"`
	TaintKey string                            `json:"taintKey,omitempty"`
	Images   target.Images                     `json:"images,omitzero"`
	Disks    target.Disks                      `json:"disks,omitzero"`
	AWS      *AWS                              `json:"aws,omitempty"`
	Azure    *Azure                            `json:"azure,omitempty"`
	Budgets  map[target.Budget]metav1.Duration `json:"budgets,omitempty"`
	Caps     Caps                              `json:"caps,omitzero"`
}

// AWS says where the nodes are. The credentials are those of the aws command.
type AWS struct {
	Region        string `json:"region,omitempty"`
	FISRole       string `json:"fisRole,omitempty"`
	KarpenterRole string `json:"karpenterRole,omitempty"`
}

// Azure says where the nodes are. The credentials are the SDK's default ones.
type Azure struct {
	Subscription      string `json:"subscription"`
	NodeResourceGroup string `json:"nodeResourceGroup"`
}

// Caps are nil where the default holds.
type Caps struct {
	Nodes   *int             `json:"nodes,omitempty"`
	Time    *metav1.Duration `json:"time,omitempty"`
	Dollars *float64         `json:"dollars,omitempty"`
}

// Metal takes up to 20 minutes to boot, and about as long to end.
var defaultBudgets = map[target.Budget]time.Duration{
	target.BudgetController: 3 * time.Minute, target.BudgetVMOnExistingNode: 10 * time.Minute,
	target.BudgetNewNode: 30 * time.Minute, target.BudgetDevices: 5 * time.Minute,
	target.BudgetNodeRemoval: 30 * time.Minute, target.BudgetFault: 5 * time.Minute,
	target.BudgetOutage: 2 * time.Minute, target.BudgetRecovery: 45 * time.Minute,
	target.BudgetNoProgress: 5 * time.Minute, target.BudgetNoAddress: time.Minute,
	target.BudgetProgress: 30 * time.Minute, target.BudgetLull: 5 * time.Minute,
	target.BudgetDetach: 15 * time.Minute,
}

var diskSource = regexp.MustCompile(`^(https?|docker)://.`)

// ReadConfig returns the defaults for an empty path.
func ReadConfig(path string) (Config, error) {
	if path == "" {
		return Config{Version: ConfigVersion}, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("--config: %w", err)
	}
	config, err := parseConfig(content)
	if err != nil {
		return config, fmt.Errorf("--config %s: %w", path, err)
	}
	if auth := &config.Images.AuthFile; *auth != "" && !filepath.IsAbs(*auth) {
		*auth = filepath.Join(filepath.Dir(path), *auth)
	}
	return config, nil
}

func parseConfig(content []byte) (config Config, err error) {
	if err := strict.Decode(content, ConfigVersion, &config); err != nil {
		return config, err
	}
	return config, config.validate()
}

func (c Config) validate() error {
	var problems []string
	require := func(holds bool, format string, values ...any) {
		if !holds {
			problems = append(problems, fmt.Sprintf(format, values...))
		}
	}
	require(c.Pools == nil || len(c.Pools) > 0, "pools: name one at least, or leave the key out for all")
	for _, pool := range c.Pools {
		require(len(validation.IsDNS1123Subdomain(pool)) == 0, "pools: %q cannot be the name of a NodePool", pool)
	}
	require(c.TaintKey == "" || len(validation.IsQualifiedName(c.TaintKey)) == 0,
		"taintKey: %q cannot be the key of a taint", c.TaintKey)
	for _, image := range c.Images.List() {
		// The value is not quoted, since a URL may have a password.
		inherited := image.Key == "windows" && c.Images.Windows == ""
		require(inherited || images.Valid(image.Reference),
			"images.%s: it must name an image as a pod does, as in example.com/team/name:tag", image.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Budgets)) {
		require(defaultBudgets[name] > 0, "budgets: %q is none of %s", name,
			text.List(slices.Sorted(maps.Keys(defaultBudgets))))
		require(c.Budgets[name].Duration > 0, "budgets.%s: it must be more than zero", name)
	}
	require(c.Disks.StorageClass == "" || len(validation.IsDNS1123Subdomain(c.Disks.StorageClass)) == 0,
		"disks.storageClass: %q cannot be the name of a StorageClass", c.Disks.StorageClass)
	require(c.Disks.Source == "" || diskSource.MatchString(c.Disks.Source),
		"disks.source: it must begin with http://, https:// or docker://")
	require(c.Disks.Size == nil || c.Disks.Size.Sign() > 0, "disks.size: it must be more than zero")
	caps := c.caps()
	require(caps.Nodes > 0 && caps.Time > 0 && caps.Dollars > 0, "caps: each must be more than zero")
	require(c.AWS == nil || c.Azure == nil, "aws and azure: a cluster is in only one of them")
	if c.AWS != nil {
		require(c.AWS.FISRole == "" || arn.IsARN(c.AWS.FISRole), "aws.fisRole: it must be an ARN")
		require(c.AWS.KarpenterRole == "" || arn.IsARN(c.AWS.KarpenterRole), "aws.karpenterRole: it must be an ARN")
	}
	require(c.Azure == nil || (c.Azure.Subscription != "" && c.Azure.NodeResourceGroup != ""),
		"azure: it needs both subscription and nodeResourceGroup")
	if problems != nil {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func (c Config) caps() target.Caps {
	return target.Caps{
		Nodes: *cmp.Or(c.Caps.Nodes, new(3)), Time: cmp.Or(c.Caps.Time, &metav1.Duration{Duration: 3 * time.Hour}).Duration,
		Dollars: *cmp.Or(c.Caps.Dollars, new(50.0)),
	}
}

func (c Config) limits(consents []target.Consent) target.Limits {
	return target.Limits{
		Pools: c.Pools, TaintKey: cmp.Or(c.TaintKey, kube.TaintCriticalAddons), Caps: c.caps(), Consents: consents,
		Images: c.Images, Disks: c.Disks,
	}
}
