package cause

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/text"
)

// Report completes findings, and puts errors first and then the causes by rank.
func (c *Cluster) Report(findings []finding.Finding, gaps []finding.Gap) finding.Report {
	c.Complete(findings)
	return Ranked(findings, gaps)
}

// Ranked is Report for findings that are complete.
func Ranked(findings []finding.Finding, gaps []finding.Gap) finding.Report {
	slices.SortStableFunc(findings, func(a, b finding.Finding) int {
		// "error" sorts before "warning".
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), Rank(a.Cause)-Rank(b.Cause), b.Count-a.Count)
	})
	return finding.NewReport(findings, gaps)
}

// Complete is the last pass over a report's findings. It fits each remedy to the cloud, fills in the names that
// its rule did not know, and names the owner's objects where the rule saw a run's copies.
func (c *Cluster) Complete(findings []finding.Finding) {
	if len(findings) == 0 {
		return
	}
	machines, logs := placeIn(machinesOf(c)), placeIn(quotes(c))
	for i := range findings {
		f := &findings[i]
		if support := lookUp(f.Cause).Support; support != nil {
			support(Draft{c, f}, podOf(c, f))
		}
		quoted := f.Subject.String()
		for _, item := range f.Evidence {
			quoted += "\n" + item.Text
		}
		own := placeIn(quoted)
		cloud, region := cmp.Or(machines.cloud, own.cloud, logs.cloud), cmp.Or(machines.region, own.region, logs.region)
		names, sources, rewrite := namesOf(c, f, quoted), sourcesOf(c, f), commandRewriter(c, f, region)
		f.Remedy, f.NotChecked = onCloud(f.Remedy, cloud), slices.Clone(f.NotChecked)
		f.Remedy = mapSteps(f.Remedy, func(step finding.Step) finding.Step {
			return reworded(forOwner(withoutUnnamed(names.Fill(step)), sources), strings.Clone, rewrite)
		})
		for j, gap := range f.NotChecked {
			f.NotChecked[j].Command = rewrite(gap.Command)
		}
	}
}

// quotes is a sample of what the logs and pastes say.
func quotes(c *Cluster) string {
	const enough = 32 << 10
	var all strings.Builder
	all.WriteString(strings.Join(c.Messages.Machines, "\n") + "\n")
	for _, o := range c.Messages.All() {
		if all.Len() < enough {
			all.WriteString(o.About.Name + " " + o.Quote + "\n")
		}
	}
	return all.String()
}

// sourcesOf has the owner's object for the name of each copy that stands for it. A copy with a fault of its own
// does not: Explain cites such a pool, and a drill has changed such a class.
func sourcesOf(c *Cluster, f *finding.Finding) map[string]evidence.Object {
	sources := map[string]evidence.Object{}
	for _, pool := range c.NodePools {
		if name := pool.Annotations[kube.AnnotationCopyOf]; name != "" &&
			(lookUp(f.Cause).Explain == nil || !concerns(f, pool)) {
			sources[pool.Name] = cmp.Or(named(c.NodePools, name), &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	for _, class := range c.NodeClasses {
		source := first(c.NodeClasses, func(other *evidence.NodeClass) bool {
			return other.Name == class.Annotations[kube.AnnotationCopyOf] && reflect.DeepEqual(other.Spec, class.Spec)
		})
		if source != nil {
			sources[class.Name] = source
		}
	}
	return sources
}

var objectName = regexp.MustCompile(`[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?`)

// forOwner leaves a step with an id alone, since its rule has worked out a change for that very object.
func forOwner(step finding.Step, sources map[string]evidence.Object) finding.Step {
	if step.ID != "" || step.Manifest != "" || len(sources) == 0 {
		return step
	}
	owner := step.Owner
	rename := func(in string) string {
		return objectName.ReplaceAllStringFunc(in, func(name string) string {
			if source := sources[name]; source != nil {
				owner = cmp.Or(owner, Owner(source))
				return text.ShellWord(source.GetName())
			}
			return name
		})
	}
	step = reworded(step, rename, rename)
	step.Owner = owner
	return step
}

var (
	awsCall             = regexp.MustCompile(`\baws (?:ec2|eks) \S+`)
	karpenterDeployment = regexp.MustCompile(`^(kubectl -n \S+ [a-z ]+ deployment[ /])karpenter( |$)`)
	ovnCommand          = regexp.MustCompile(`^kubectl -n \S+ [a-z -]+ (?:app=|deployment/)(?:ovs |ovn-|kube-ovn-)`)
)

// commandRewriter points commands at where things run, since rules take the defaults for granted.
func commandRewriter(c *Cluster, f *finding.Finding, region string) func(command string) string {
	karpenter, deployment, network := c.Planner.Controller.Namespace(), "karpenter", ovnNamespace(c)
	if (f.Cause == finding.KarpenterOOM || f.Cause == finding.KarpenterSelfScheduling) &&
		strings.HasPrefix(f.Subject.Name, "karpenter") {
		karpenter = cmp.Or(karpenter, f.Subject.Namespace)
	}
	if found := deploymentOf(c); found != nil {
		deployment = found.GetName()
	}
	within := func(namespace, command string) string {
		if rest, isDefault := strings.CutPrefix(command, "kubectl -n kube-system "); isDefault && namespace != "" {
			return "kubectl -n " + text.ShellWord(namespace) + " " + rest
		}
		return command
	}
	return func(command string) string {
		switch parts := karpenterDeployment.FindStringSubmatch(command); {
		case parts != nil:
			return within(karpenter, parts[1]+text.ShellWord(deployment)+parts[2]+command[len(parts[0]):])
		case ovnCommand.MatchString(command):
			return within(network, command)
		case region != "" && !strings.Contains(command, "--region") && !strings.HasPrefix(command, "kubectl"):
			return awsCall.ReplaceAllString(command, "$0 --region "+region)
		}
		return command
	}
}

func ovnNamespace(c *Cluster) string {
	if deployment := named(c.Deployments, ovn.Controller); deployment != nil {
		return deployment.Namespace
	}
	return cmp.Or(first(c.Pods, func(pod *corev1.Pod) bool {
		return pod.Labels["app"] == ovn.Controller || pod.Labels["app"] == ovn.Daemon
	}), &corev1.Pod{}).Namespace
}
