#!/usr/bin/env bash
# Builds the disks of `make test-boot` from Debian's packages: boot-disks.sh DIR
# Like CirrOS, the guest is BusyBox's init and acpid behind an unsigned GRUB.
set -euo pipefail
for needed in grub-mkimage mformat apt-get; do
  command -v "$needed" >/dev/null || { echo "$needed is missing: this needs Debian, with grub-common and mtools" >&2; exit 2; }
done
mkdir -p "$1"
out=$(realpath "$1")
declare -r out guest=$PWD/test/boot/testdata
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
apt-get -qq download "$kernel" busybox-static grub-pc-bin grub-efi-amd64-bin
for package in *.deb; do dpkg-deb -x "$package" debian; done
busybox=$(find debian -type f -path '*/bin/busybox')
declare -r busybox grub=debian/usr/lib/grub modules=root/lib/modules/${kernel#linux-image-}

mkdir -p root/{bin,dev,proc,sys,var/run,var/log,etc/init.d,etc/acpi/PWRF} "$modules"
cp "$busybox" root/bin
ln -s bin/busybox root/init
ln -s busybox root/bin/sh
echo ::sysinit:/etc/init.d/rcS >root/etc/inittab
install "$guest/start.sh" root/etc/init.d/rcS
install "$guest/power-button.sh" root/etc/acpi/PWRF/00000080
find debian -regextype egrep -regex '.*/(button|evdev|virtio(_ring|_blk|_pci.*)?)\.ko(\.xz)?' -exec cp {} "$modules" \;
(cd root && find . | "../$busybox" cpio -o -H newc) >initrd

cat >grub.cfg <<'END'
search --file --set=root /initrd
linux /linux console=ttyS0 quiet
initrd /initrd
boot
END
declare -ra parts=(part_msdos fat search linux boot)
grub-mkimage -d "$grub/i386-pc" -O i386-pc -p / -c grub.cfg -o core.img biosdisk "${parts[@]}"
grub-mkimage -d "$grub/x86_64-efi" -O x86_64-efi -p / -c grub.cfg -o bootx64.efi "${parts[@]}"

# One partition of type EF, from sector 2048 and 129024 sectors long, and GRUB in the gap before it.
truncate -s 64M bios.img
put() { dd of=bios.img bs=1 seek="$1" conv=notrunc status=none; }
head -c 440 "$grub/i386-pc/boot.img" | put 0
printf '\x80\xfe\xff\xff\xef\xfe\xff\xff\x00\x08\x00\x00\x00\xf8\x01\x00' | put 446
printf '\x55\xaa' | put 510
put 512 <core.img
mformat -i bios.img@@1M -T 129024 -h 64 -s 32
mcopy -i bios.img@@1M debian/boot/vmlinuz-* ::linux
mcopy -i bios.img@@1M initrd ::initrd

cp bios.img hybrid.img
mmd -i hybrid.img@@1M ::EFI ::EFI/BOOT
mcopy -i hybrid.img@@1M bootx64.efi ::EFI/BOOT
mformat -i seed.img -C -f 1440 -v CIDATA
mv bios.img hybrid.img seed.img "$out"
