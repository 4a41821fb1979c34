#!/bin/sh
# As in CirrOS, init runs the whole start as its sysinit: first acpid, and then the search for a seed.
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
depmod
modprobe -a button evdev virtio_pci virtio_blk
acpid

if ! findfs LABEL=CIDATA; then
  # This stands for the minutes in which CirrOS asks a metadata service. It ends some time after the button was pressed.
  echo "guest: has no seed"
  until [ -e /pressed ]; do sleep 1; done
  sleep 10
  echo "guest: gives up"
fi
echo "guest: is up"
