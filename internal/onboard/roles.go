package onboard

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/text"
)

// These admit no wildcard of IAM's, and nothing that Terraform or CloudFormation would expand.
var (
	principalARN = regexp.MustCompile(`^arn:[a-z-]+:iam::\d{12}:(root|(role|user)/[\w+=,.@/-]+)$`)
	plainName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
)

// roles are the two of a cluster: one that runs and sweeps, and one that experiments assume.
type roles struct {
	policy.Scope
	// Stem starts every name. It has the region, since IAM's names are the same in all.
	Stem     string
	RunTrust policy.Document
}

func newRoles(scope policy.Scope, trusted []string) (*roles, error) {
	switch {
	case !plainName.MatchString(scope.Cluster) || !plainName.MatchString(scope.Region):
		return nil, fmt.Errorf("%q in %q cannot be the name of a cluster in AWS", scope.Cluster, scope.Region)
	case scope.KarpenterRole != "" && !principalARN.MatchString(scope.KarpenterRole):
		return nil, fmt.Errorf("%q cannot be the ARN of Karpenter's role", scope.KarpenterRole)
	case trusted == nil:
		trusted = []string{scope.Identity("root")}
	}
	// A stack's name has only letters, digits and hyphens, and a role's at most 64 characters.
	name := strings.NewReplacer("_", "-", ".", "-").Replace(scope.Cluster)
	if room := 64 - len("shakedown---run") - len(scope.Region); name != scope.Cluster || len(name) > room {
		name = fmt.Sprintf("%s-%08x", name[:min(len(name), room-9)], crc32.ChecksumIEEE([]byte(scope.Cluster)))
	}
	r := &roles{Scope: scope, Stem: "shakedown-" + name + "-" + scope.Region, RunTrust: policy.Trusting(trusted...)}
	r.FISRole = scope.Identity("role/" + r.Stem + "-fis")
	return r, nil
}

// RunRole is an ARN.
func (r *roles) RunRole() string { return r.Identity("role/" + r.Stem + "-run") }

func nest(depth int, lines string) string {
	return strings.TrimRight(text.Indent(strings.Repeat(" ", depth), strings.TrimSpace(lines)), "\n")
}

func nestedYAML(depth int, document policy.Document) (string, error) {
	encoded, err := yaml.Marshal(document)
	return "\n" + nest(depth, string(encoded)), err
}

// nestedHCL is JSON, spaced as `terraform fmt` wants it.
func nestedHCL(document policy.Document) string {
	return strings.TrimSpace(nest(2, strings.ReplaceAll(document.JSON(), `": `, `" : `)))
}
