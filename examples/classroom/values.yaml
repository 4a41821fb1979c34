cidr: 10.70.0.0/24
gateway: 10.70.0.1
# The image stands in for the guests' own. It is Linux, so the Windows VMs boot by BIOS.
image: quay.io/kubevirt/cirros-container-disk-demo:v1.8.1
# A Windows preference would allow an hour, and a VM on a stopped instance waits all of it out.
gracePeriodSeconds: 5
vms:
  server: {preference: windows.2k19.virtio, instancetype: u1.large, address: 10.70.0.10}
  desktop: {preference: windows.10.virtio, instancetype: u1.medium, address: 10.70.0.11}
  web: {preference: cirros, instancetype: u1.small}
# Those that boot from a disk of this size, and not from a container.
disks: {}
