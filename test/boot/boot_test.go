// Package boot starts a small guest under QEMU, with the firmware, disks and memory that the fixtures' VMs get.
package boot

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	virtv1 "kubevirt.io/api/core/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/kube/bundled"
)

var (
	disks = flag.String("disks", "", "the folder that hack/boot-disks.sh has filled")
	ovmf  = flag.String("ovmf", "/usr/share/OVMF", "the folder of Debian's package ovmf")
)

const (
	// CirrOS has loaders for both kinds of firmware, and neither is signed.
	likeCirrOS, onlyBIOS = "hybrid.img", "bios.img"
	// pressEvery is how often virt-handler asks a guest to shut down.
	pressEvery = 5 * time.Second
	patience   = 3 * time.Minute
)

// asRun is what a run does to its VMs when the configuration names no image.
var asRun = fixtures.WithImages("", "", "")

// withPreference fills in the firmware and SMM as KubeVirt does: only where the VM leaves them open.
func withPreference(vm *virtv1.VirtualMachine) (loader virtv1.Bootloader, smm bool) {
	domain := vm.Spec.Template.Spec.Domain
	preference, _ := lo.Find(bundled.Preferences("v1.8"), func(p *instancetypev1.VirtualMachineClusterPreference) bool {
		return p.Name == lo.FromPtr(vm.Spec.Preference).Name
	})
	preferred := lo.FromPtr(preference).Spec
	if loader = lo.FromPtr(lo.FromPtr(domain.Firmware).Bootloader); loader.BIOS == nil && loader.EFI == nil {
		loader.EFI = lo.FromPtr(preferred.Firmware).PreferredEfi
	}
	return loader, lo.FromPtr(domain.Features).SMM != nil || lo.FromPtr(preferred.Features).PreferredSmm != nil
}

func arguments(vm *virtv1.VirtualMachine, root string) []string {
	spec := vm.Spec.Template.Spec
	loader, smm := withPreference(vm)
	args := []string{
		"-nodefaults", "-nic", "none", "-display", "none", "-accel", "tcg", "-serial", "mon:stdio",
		"-machine", "q35,smm=" + lo.Ternary(smm, "on", "off"), "-m", fmt.Sprint(spec.Domain.Memory.Guest.Value()>>20, "M"),
	}
	if loader.EFI != nil {
		variant := lo.Ternary(lo.FromPtrOr(loader.EFI.SecureBoot, true), "_4M.ms.fd", "_4M.fd")
		args = append(args, "-global", "cfi.pflash01.secure="+lo.Ternary(smm, "on", "off"),
			"-drive", "if=pflash,format=raw,readonly=on,file="+filepath.Join(*ovmf, "OVMF_CODE"+variant),
			"-drive", "if=pflash,format=raw,snapshot=on,file="+filepath.Join(*ovmf, "OVMF_VARS"+variant))
	}
	for i, disk := range spec.Domain.Devices.Disks {
		file := lo.Ternary(spec.Volumes[i].CloudInitNoCloud != nil, "seed.img", root)
		device := fmt.Sprint("ide-hd,bus=ide.", i)
		if lo.FromPtr(disk.Disk).Bus == virtv1.DiskBusVirtio {
			device = "virtio-blk-pci"
		}
		args = append(args, "-device", device+",drive="+disk.Name,
			"-drive", "if=none,format=raw,snapshot=on,id="+disk.Name+",file="+filepath.Join(*disks, file))
	}
	return args
}

type guest struct {
	*WithT
	t        *testing.T
	console  *gbytes.Buffer
	keyboard io.Writer
	began    time.Time
	off      chan struct{}
}

func start(t *testing.T, vm *virtv1.VirtualMachine, root string) *guest {
	t.Helper()
	if *disks == "" {
		t.Skip("`make test-boot` builds the disks and runs this")
	}
	g := &guest{WithT: NewWithT(t), t: t, console: gbytes.NewBuffer(), began: time.Now(), off: make(chan struct{})}
	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64", arguments(vm, root)...)
	t.Log(qemu)
	qemu.Stdout, qemu.Stderr = g.console, g.console
	var err error
	g.keyboard, err = qemu.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(qemu.Start()).To(Succeed())
	go func() {
		_ = qemu.Wait() // The console says how it ended.
		_ = g.console.Close()
		close(g.off)
	}()
	t.Cleanup(func() { <-g.off })
	return g
}

func (g *guest) expect(pattern string) {
	g.t.Helper()
	g.Eventually(g.console, patience).Should(gbytes.Say(pattern))
	g.t.Logf("%4.1f s: %s", time.Since(g.began).Seconds(), pattern)
}

// powersOff presses the power button as virt-handler does, until the guest is off or some time has passed.
func (g *guest) powersOff(within time.Duration) bool {
	for presses, deadline := time.Tick(pressEvery), time.After(within); ; {
		// Ctrl-A C switches between the console and QEMU's monitor.
		fmt.Fprint(g.keyboard, "\x01csystem_powerdown\n\x01c")
		select {
		case <-g.off:
			g.t.Logf("%4.1f s: off", time.Since(g.began).Seconds())
			return bytes.Contains(g.console.Contents(), []byte("reboot: Power down"))
		case <-deadline:
			return false
		case <-presses:
		}
	}
}

const usualGrace = time.Duration(virtv1.DefaultGracePeriodSeconds) * time.Second

func TestEveryDefaultGuestBootsAndObeysThePowerButton(t *testing.T) {
	for _, kind := range []fixtures.Guest{fixtures.Linux, fixtures.InvariantTSC, fixtures.Windows} {
		t.Run(kind.ID, func(t *testing.T) {
			g := start(t, kind.New("a", asRun), likeCirrOS)
			g.expect("guest: is up")
			g.Expect(g.powersOff(usualGrace)).To(BeTrue())
		})
	}
}

func TestAGuestThatIsStoppedAsItStartsPowersOff(t *testing.T) {
	g := start(t, fixtures.WindowsVM("a", asRun), likeCirrOS)
	g.Expect(g.powersOff(patience)).To(BeTrue())
}

func TestWithoutASeedAGuestPowersOffOnlyWhenItHasGivenUp(t *testing.T) {
	vm := fixtures.LinuxVM("a", asRun)
	spec := &vm.Spec.Template.Spec
	seed := slices.IndexFunc(spec.Volumes, func(volume virtv1.Volume) bool { return volume.CloudInitNoCloud != nil })
	NewWithT(t).Expect(seed).NotTo(Equal(-1))
	spec.Volumes = slices.Delete(spec.Volumes, seed, seed+1)
	spec.Domain.Devices.Disks = slices.Delete(spec.Domain.Devices.Disks, seed, seed+1)
	g := start(t, vm, likeCirrOS)
	g.expect("guest: has no seed")
	g.Expect(g.powersOff(patience)).To(BeTrue())
	g.expect("guest: gives up")
}

func TestUnderThePreferencesSecureBootAnUnsignedLoaderIsRefused(t *testing.T) {
	g := start(t, fixtures.WindowsVM("a"), likeCirrOS)
	g.expect("failed to load Boot.*Access Denied")
	g.Expect(g.powersOff(usualGrace)).To(BeFalse())
	g.Expect(g.off).NotTo(BeClosed())
}

func withoutSecureBoot(vm *virtv1.VirtualMachine) {
	loader := &virtv1.Bootloader{EFI: &virtv1.EFI{SecureBoot: new(false)}}
	vm.Spec.Template.Spec.Domain.Firmware = &virtv1.Firmware{Bootloader: loader}
}

func TestWithoutSecureBootThatLoaderRuns(t *testing.T) {
	g := start(t, fixtures.WindowsVM("a", withoutSecureBoot), likeCirrOS)
	g.expect("guest: is up")
	g.Expect(g.powersOff(usualGrace)).To(BeTrue())
}

func TestADiskForBIOSAloneDoesNotBootByEFI(t *testing.T) {
	g := start(t, fixtures.WindowsVM("a", withoutSecureBoot), onlyBIOS)
	g.expect("failed to load Boot.*Not Found")
	g.Expect(g.powersOff(usualGrace)).To(BeFalse())
	g.Expect(g.off).NotTo(BeClosed())
}
