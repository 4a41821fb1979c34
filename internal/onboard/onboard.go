// Package onboard turns the survey of a cluster into the files and commands that set it up for runs.
package onboard

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/text"
)

// The names of the files.
const (
	ConfigFile         = "shakedown.yaml"
	RBACFile           = "rbac.yaml"
	CloudFormationFile = "cloudformation.yaml"
	TerraformFile      = "main.tf"
)

// Wishes are what the operator has asked for.
type Wishes struct {
	Access   cluster.Options
	Dir      string
	Registry string
	Trust    []string
}

// Validate needs no cluster.
func (w Wishes) Validate() error {
	if w.Registry != "" && !isRegistry(w.Registry) {
		// The value is not quoted, since a URL may have a password.
		return errors.New("--registry must be a host with an optional path, as in registry.example.com/mirror")
	}
	for _, principal := range w.Trust {
		if !principalARN.MatchString(principal) {
			return fmt.Errorf("--trust %q is not the ARN of a role or a user, as in arn:aws:iam::111122223333:role/NAME",
				principal)
		}
	}
	return nil
}

// Kit is all that an operator applies.
type Kit struct {
	// Files maps names to content.
	Files map[string]string
	// Steps are shell commands, with comments.
	Steps string
}

// A subject is what the templates see.
type subject struct {
	cluster.Survey
	Wishes
	// Roles is nil outside AWS.
	Roles *roles
}

// Path is that of one of the files, as a word of a command.
func (s subject) Path(name string) string { return text.ShellWord(filepath.Join(s.Dir, name)) }

// RunContext is the one that the steps make for the new role, where they can.
func (s subject) RunContext() string {
	if s.EKS {
		return s.Roles.Stem
	}
	return s.Access.Context
}

//go:embed templates
var sources embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": strconv.Quote, "word": text.ShellWord, "join": strings.Join,
	"hcl": nestedHCL, "yaml": nestedYAML,
}).ParseFS(sources, "templates/*"))

// Prepare calls no cluster.
func Prepare(ctx context.Context, survey cluster.Survey, wishes Wishes) (kit Kit, err error) {
	of, names := subject{Survey: survey, Wishes: wishes}, []string{ConfigFile}
	if survey.AWS != nil {
		if of.Roles, err = newRoles(*survey.AWS, wishes.Trust); err != nil {
			return kit, err
		}
		names = append(names, CloudFormationFile, TerraformFile)
	}
	kit.Files = map[string]string{}
	for _, name := range names {
		if kit.Files[name], err = fill(name, of); err != nil {
			return kit, err
		}
	}
	if kit.Files[RBACFile], err = rbac(ctx, survey.Layout, wishes.Access); err != nil {
		return kit, err
	}
	kit.Steps, err = fill("steps.sh", of)
	return kit, err
}

func fill(name string, of subject) (string, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name+".tmpl", of)
	return out.String(), err
}

func rbac(ctx context.Context, layout cluster.Layout, options cluster.Options) (string, error) {
	objects, err := layout.RBAC(ctx, append(cluster.RunManifests(options.Consents), "read.yaml")...)
	if err != nil {
		return "", err
	}
	manifests := "# The group shakedown-runs may run and sweep, and shakedown-readers may diagnose.\n" +
		"# The admission policy confines a run's writes to what runs have made. It needs Kubernetes 1.30.\n"
	for _, object := range objects {
		manifest, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		manifests += "---\n" + strings.TrimSuffix(string(manifest), "status: {}\n")
	}
	return manifests, nil
}
