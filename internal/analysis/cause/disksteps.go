package cause

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/text"
)

// vmOf is the finding's subject if that is a VM in the evidence, or nil.
func vmOf(d Draft) *virtv1.VirtualMachine {
	if vm := d.VMNamed[health.Named(d.Subject.Namespace, d.Subject.Name)]; vm != nil && vm.Spec.Template != nil &&
		(d.Subject.Kind == message.KindVM || d.Subject.Kind == message.KindVMI) {
		return vm
	}
	return nil
}

func within[O evidence.Object](objects []O, namespace, name string) O {
	found, _ := lo.Find(objects, func(o O) bool { return o.GetNamespace() == namespace && o.GetName() == name })
	return found
}

func cites(d Draft, words string) bool {
	return slices.ContainsFunc(d.Evidence, func(e finding.Evidence) bool { return strings.Contains(e.Text, words) })
}

// asked stands in a JSON patch for what only the operator knows. The shell refuses the command until it is set.
func asked(variable string) string { return `'"${` + variable + `:?}"'` }

// replaceInList writes a command that sets a field of one item of a VM's list, provided that it still has its name.
func replaceInList(vm *virtv1.VirtualMachine, item, namePath, name, field, value string) string {
	test := text.ShellWord(fmt.Sprintf(`[{"op":"test","path":"%s/%s","value":%q},`, item, namePath, name))
	return Kubectl("patch", vm, "--type", "json", "-p") + " " + strings.TrimSuffix(test, "'") +
		fmt.Sprintf(`{"op":"add","path":"%s/%s","value":"%s"}]'`, item, field, value)
}

// An unfilled disk is one of a VM's dataVolumeTemplates that holds no data yet.
type unfilled struct {
	*evidence.DataVolume
	vm       *virtv1.VirtualMachine
	index    int
	template cdiv1.DataVolumeSpec
}

// unfilledOf is the disk that a finding is about, if there is no doubt which.
func unfilledOf(d Draft) (disk unfilled, found bool) {
	var all []unfilled
	vm := vmOf(d)
	for i, template := range lo.FromPtr(vm).Spec.DataVolumeTemplates {
		if made := within(d.DataVolumes, vm.Namespace, template.Name); made != nil && made.Status.Phase != cdiv1.Succeeded {
			all = append(all, unfilled{made, vm, i, template.Spec})
		}
	}
	if len(all) > 1 {
		all = lo.Filter(all, func(one unfilled, _ int) bool { return concerns(d.Finding, one.DataVolume) })
	}
	return lo.FirstOrEmpty(all), len(all) == 1
}

// claimField is the path of a field of the template's claim.
func (u unfilled) claimField(path string) string {
	return lo.Ternary(u.template.PVC != nil, "pvc/", "storage/") + path
}

// remake adds the step that changes the disk's template, and has the VM make the disk anew.
func (u unfilled) remake(d Draft, what, field, value string) {
	item := fmt.Sprint("/spec/dataVolumeTemplates/", u.index)
	d.TryFirst(change(finding.StepRemakeDisk, u.vm,
		what+" This corrects VM "+u.vm.Name+", which then makes its disk "+u.Name+" anew.",
		"The DataVolume is deleted with its claim. It has not been filled, so check only that this is still so.",
		replaceInList(u.vm, item, "metadata/name", u.Name, "spec/"+field, value)+" && "+
			deleteToRemake(u.DataVolume, "--cascade=foreground")))
}

func correctURL(d Draft, _ *corev1.Pod) {
	disk, found := unfilledOf(d)
	source := lo.FromPtr(disk.template.Source)
	if found && (source.HTTP != nil || source.Registry != nil) && (cites(d, "no such host") || d.Summary == noImage) {
		disk.remake(d, "If the source's URL is wrong, set NEW_URL to the right one.",
			lo.Ternary(source.HTTP != nil, "source/http/url", "source/registry/url"), asked("NEW_URL"))
	}
}

func correctCloneSource(d Draft, _ *corev1.Pod) {
	if disk, found := unfilledOf(d); found && d.Summary == sourceAbsent.summary &&
		lo.FromPtr(disk.template.Source).PVC != nil {
		disk.remake(d, "If the source's name is wrong, set SOURCE_CLAIM to the right one.",
			"source/pvc/name", asked("SOURCE_CLAIM"))
	}
}

func correctClass(d Draft, _ *corev1.Pod) {
	if disk, found := unfilledOf(d); found && d.Summary == classAbsent.summary {
		disk.remake(d, "If the class's name is wrong, set STORAGE_CLASS to one that exists.",
			disk.claimField("storageClassName"), asked("STORAGE_CLASS"))
	}
}

var neededSize = regexp.MustCompile(`(?i)(?:virtual image size|smaller than the source \d+ <) (\d{1,15})\b`)

// enlargeDisk takes the size from the events of the disk or its interim claim. The disk's condition has none.
func enlargeDisk(d Draft, _ *corev1.Pod) {
	disk, found := unfilledOf(d)
	if !found {
		return
	}
	what, size := "Set NEW_SIZE to more than the source's size.", asked("NEW_SIZE")
	claim := lo.FromPtr(within(d.Claims, disk.Namespace, disk.Name))
	for _, event := range d.Events {
		about, parts := event.InvolvedObject, neededSize.FindStringSubmatch(event.Message)
		if parts != nil && about.Namespace == disk.Namespace &&
			(about.Name == disk.Name || about.Name == "prime-"+string(claim.UID)) {
			needed, _ := strconv.ParseInt(parts[1], 10, 64)
			// A tenth more is for the file system. A claim that has that much lacks room behind it.
			if enough := (needed+needed/10)>>30 + 1; claim.Spec.Resources.Requests.Storage().Value() < enough<<30 {
				size = fmt.Sprint(enough, "Gi")
				what = "The source fits in " + size + "."
			}
		}
	}
	disk.remake(d, what, disk.claimField("resources/requests/storage"), size)
}

func correctClaim(d Draft, _ *corev1.Pod) {
	vm := vmOf(d)
	if vm == nil || !d.Lists(message.KindClaim) {
		return
	}
	volumes := vm.Spec.Template.Spec.Volumes
	if volume, index, found := lo.FindIndexOf(volumes, func(volume virtv1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && within(d.Claims, vm.Namespace, health.ClaimOf(volume)) == nil
	}); found {
		patch := replaceInList(vm, fmt.Sprint("/spec/template/spec/volumes/", index), "name", volume.Name,
			"persistentVolumeClaim/claimName", asked("CLAIM_NAME"))
		d.Remedy.Now = append(d.Remedy.Now, change(finding.StepCorrectClaim, vm,
			"If "+health.ClaimOf(volume)+" is the wrong name, set CLAIM_NAME to the right one.",
			"The VM is restarted, and its guest can then write to that claim.", patch+" && "+Workload{VM: vm}.Restart()))
	}
}

// Evidence has no mount options, but the driver's error shows whether it added any to its defaults.
var mountedWithOptions = regexp.MustCompile(`(?s)for volume "([^"]+)".*Mounting arguments: [^\n]*-o \S+,defaults`)

func dropMountOptions(d Draft, pod *corev1.Pod) {
	if pod == nil || d.Summary != mountRefused {
		return
	}
	restart := deleteToRemake(pod)
	if vm := vmOf(d); vm != nil {
		restart = Workload{VM: vm}.Restart()
	}
	for _, event := range d.Events {
		parts := mountedWithOptions.FindStringSubmatch(lo.Ternary(event.InvolvedObject.UID == pod.UID, event.Message, ""))
		if volume := named(d.Volumes, lo.LastOrEmpty(parts)); parts != nil && volume != nil {
			d.TryFirst(change(finding.StepDropMountOptions, volume,
				"Try volume "+volume.Name+" without its mount options. If that helps, correct them in its StorageClass too.",
				"The pod that waits is replaced, and the volume is mounted with the driver's defaults.",
				mergePatch[[]string](volume, "spec.mountOptions", nil), restart))
			return
		}
	}
}

// MountIsRefused reports whether a node has turned down a volume's options or file system, which no wait mends.
func MountIsRefused(m Match) bool { return m.Summary == mountRefused }
