#!/usr/bin/env bash
# Runs the pod-level address drills against the real kube-ovn on kind. It needs docker, helm, kubectl and access to their registries.
# Unverified: it has not run yet.
set -euo pipefail
declare -r name=shakedown-kube-ovn version=v1.14.11
work=$(mktemp -d)
export KUBECONFIG=$work/kubeconfig
kind() { go run sigs.k8s.io/kind "$@"; }
trap 'kind delete cluster --name "$name"; rm -rf "$work"' EXIT

kind create cluster --name "$name" --image kindest/node:v1.34.3 --config - <<'END'
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {disableDefaultCNI: true, podSubnet: 10.16.0.0/16, serviceSubnet: 10.96.0.0/12}
END
kubectl label nodes --all kube-ovn/role=master
git clone --quiet --depth 1 --branch "$version" https://github.com/kubeovn/kube-ovn "$work/source"
helm install kube-ovn "$work/source/charts/kube-ovn" --namespace kube-system --wait --timeout 15m
bin/shakedown run --target cluster --context "kind-$name" --label-filter network --focus '^drill-pod-' --report-dir _artifacts/real-kube-ovn
