package cause

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/text"
)

// A step that is for one cloud begins so, until the cloud is known. The same words stand for that cloud.
const (
	onAWS   = "On AWS: "
	onAzure = "On Azure: "
)

// Names are the real names that go into a remedy. Any of them may be empty.
type Names struct {
	Namespace, Pod, Pool, NodeClass, NodeClaim, Node, Instance string
	// Item is what the cause is about: a label, taint, resource, address, host, volume or image.
	Item   string
	Subnet string
	VM     string
	// Object is the subject as kubectl takes it: kind/name.
	Object string
	// KarpenterMemory is the limit that it should get.
	KarpenterMemory, Cluster, InstanceProfile string
	// AzureVM is the resource id of the node's VM, and ResourceGroup that of the nodes.
	AzureVM, ResourceGroup string
}

// placeholders has the name for each word that may stand in a remedy.
func (n Names) placeholders() map[string]string {
	return map[string]string{
		"NAMESPACE": n.Namespace, "POD": n.Pod, "OBJECT": n.Object, "VM_NAME": n.VM,
		"NODEPOOL": n.Pool, "NODECLASS": n.NodeClass, "NODECLAIM": n.NodeClaim, "NODE": n.Node,
		"INSTANCE_ID": n.Instance, "SUBNET": n.Subnet, "CLUSTER": n.Cluster, "INSTANCE_PROFILE": n.InstanceProfile,
		"VM_ID": n.AzureVM, "NODE_RESOURCE_GROUP": n.ResourceGroup, "SIZE": n.KarpenterMemory,
		"ITEM": n.Item, "LABEL": n.Item, "TAINT": n.Item, "RESOURCE": n.Item, "ADDRESS": n.Item,
		"HOST": n.Item, "VOLUME": n.Item, "IMAGE": n.Item, "ACTION": n.Item,
	}
}

// generalRemedy has the steps for every cloud.
func generalRemedy(id finding.Cause, names Names) finding.Remedy {
	return mapSteps(finding.Remedy{Now: lookUp(id).Now, ForGood: lookUp(id).ForGood}, names.Fill)
}

func mapSteps(r finding.Remedy, edit func(finding.Step) finding.Step) finding.Remedy {
	each := func(step finding.Step, _ int) finding.Step { return edit(step) }
	return finding.Remedy{Now: lo.Map(r.Now, each), ForGood: lo.Map(r.ForGood, each)}
}

// change is a step whose commands are complete, and change one object.
func change(id string, object evidence.Object, what, sideEffects string, commands ...string) finding.Step {
	return finding.Step{ID: id, Text: what, Commands: commands, SideEffects: sideEffects, Owner: Owner(object)}
}

// reworded returns the step with its words, and each of its commands, passed through a function.
func reworded(s finding.Step, prose, shell func(string) string) finding.Step {
	s.Text, s.SideEffects, s.Commands = prose(s.Text), prose(s.SideEffects), slices.Clone(s.Commands)
	for i, command := range s.Commands {
		s.Commands[i] = shell(command)
	}
	return s
}

// onCloud leaves out the steps for other clouds.
func onCloud(r finding.Remedy, cloud string) finding.Remedy {
	keep := func(step finding.Step, _ int) (finding.Step, bool) {
		step.Text = strings.TrimPrefix(step.Text, cloud)
		return step, cloud == "" || !strings.HasPrefix(step.Text, onAWS) && !strings.HasPrefix(step.Text, onAzure)
	}
	return finding.Remedy{Now: lo.FilterMap(r.Now, keep), ForGood: lo.FilterMap(r.ForGood, keep)}
}

var (
	proseWord = regexp.MustCompile(`[\w/=-]+`)
	// Whatever is quoted is a name already, and a quoted word put into it would end the quotes.
	shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\\.|[\w.-]+`)
)

// Fill puts names in the place of the words that a step still has for them.
func (n Names) Fill(step finding.Step) finding.Step {
	if step.Manifest != "" {
		return step
	}
	placeholders := lo.OmitByValues(n.placeholders(), []string{""})
	known := lo.Keys(placeholders)
	replace := func(words *regexp.Regexp, quote func(string) string) func(string) string {
		return func(in string) string {
			if !containsAny(in, known) {
				return in
			}
			return words.ReplaceAllStringFunc(in, func(word string) string {
				if name := placeholders[word]; name != "" {
					return quote(name)
				}
				return word
			})
		}
	}
	return reworded(step, replace(proseWord, strings.Clone), replace(shellWord, text.ShellWord))
}

func containsAny(in string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(in, part) })
}

const editingDrifts = "Editing the labels, taints or node class of a pool drifts its nodes, which restarts their " +
	"pods and VMs."

// Owner names the GitOps tool or release that manages an object, or is empty.
func Owner(object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	flux := func(domain string) string { return labels[domain+"/namespace"] + "/" + labels[domain+"/name"] }
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	switch {
	case application != "":
		return "Argo CD application " + application
	case labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD application " + labels["argocd.argoproj.io/instance"]
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux HelmRelease " + flux("helm.toolkit.fluxcd.io")
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux Kustomization " + flux("kustomize.toolkit.fluxcd.io")
	case annotations["meta.helm.sh/release-name"] != "":
		return "Helm release " + annotations["meta.helm.sh/release-namespace"] + "/" +
			annotations["meta.helm.sh/release-name"]
	case labels["app.kubernetes.io/managed-by"] == "Helm":
		return strings.TrimSpace("Helm release " + labels["app.kubernetes.io/instance"])
	}
	return ""
}

// Kubectl writes a command about one object, such as "kubectl -n lab delete virtualmachineinstance/win-0".
func Kubectl(verb string, object evidence.Object, arguments ...string) string {
	words := []string{"kubectl"}
	if namespace := object.GetNamespace(); namespace != "" {
		words = append(words, "-n", text.ShellWord(namespace))
	}
	words = append(words, verb, text.ShellWord(strings.ToLower(evidence.KindOf(object))+"/"+object.GetName()))
	for _, argument := range arguments {
		if flag := strings.TrimLeft(argument, "-"); text.ShellWord(flag) != flag {
			argument = text.ShellWord(argument)
		}
		words = append(words, argument)
	}
	return strings.Join(words, " ")
}

// mergePatch writes a command that sets the field at a dotted path.
func mergePatch[Value any](object evidence.Object, path string, value Value) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only API types come here.
	}
	fields := strings.Split(path, ".")
	patch := `{"` + strings.Join(fields, `":{"`) + `":` + string(encoded) + strings.Repeat("}", len(fields))
	return Kubectl("patch", object, "--type", "merge", "-p", patch)
}

// Manifest writes objects as YAML, without the fields that a cluster fills in.
func Manifest(objects ...runtime.Object) string {
	var documents []string
	for _, object := range objects {
		// Not the unstructured converter: it turns Karpenter's durations into base64.
		var fields map[string]json.RawMessage
		encoded, err := json.Marshal(text.ScrubAll(object))
		if err != nil || json.Unmarshal(encoded, &fields) != nil {
			panic(err) // Only API types come here.
		}
		delete(fields, "status")
		document, _ := yaml.Marshal(fields)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}

// Apply writes a command that applies a manifest.
// Only keys start a line of it, so nothing in it can end the here-document.
func Apply(manifest string) string { return "kubectl apply -f - <<'EOF'\n" + manifest + "EOF" }

// deleteToRemake deletes an object that comes back under its name.
// kubectl must not wait: it can take the new object for the old one, and then never ends.
func deleteToRemake(object evidence.Object, flags ...string) string {
	return Kubectl("delete", object, append(flags, "--wait=false")...)
}

// Restart gives the VM a new VMI, which takes up its changed settings and a fresh frequency.
func (w Workload) Restart() string {
	vmi := &virtv1.VirtualMachineInstance{
		TypeMeta:   metav1.TypeMeta{Kind: "VirtualMachineInstance"},
		ObjectMeta: metav1.ObjectMeta{Namespace: w.VM.Namespace, Name: w.VM.Name},
	}
	if strategy, _ := w.VM.RunStrategy(); strategy == virtv1.RunStrategyAlways {
		return deleteToRemake(vmi)
	}
	return "virtctl -n " + text.ShellWord(vmi.Namespace) + " restart -- " + text.ShellWord(vmi.Name)
}
