{{- range $name, $vm := .Values.vms }}
{{- $size := index $.Values.disks $name }}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
spec:
  runStrategy: Always
  instancetype: {name: {{ $vm.instancetype }}}
  preference: {name: {{ $vm.preference }}}
  {{- if $size }}
  dataVolumeTemplates:
    - metadata: {name: {{ $name }}}
      spec:
        source: {registry: {url: "docker://{{ $.Values.image }}"}}
        storage: {resources: {requests: {storage: {{ $size }}}}}
  {{- end }}
  template:
    {{- with $vm.address }}
    metadata:
      annotations: {ovn.kubernetes.io/ip_address: {{ . }}}
    {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ $.Values.gracePeriodSeconds }}
      domain:
        firmware: {bootloader: {bios: {}}}
        devices:
          disks: [{name: root}, {name: seed}]
          interfaces: [{name: default, masquerade: {}}]
      networks: [{name: default, pod: {}}]
      volumes:
        - name: root
          {{- if $size }}
          dataVolume: {name: {{ $name }}}
          {{- else }}
          containerDisk: {image: {{ $.Values.image }}}
          {{- end }}
        # Without it, CirrOS spends minutes asking the cloud for one.
        - name: seed
          cloudInitNoCloud: {userData: "#cloud-config"}
{{- end }}
