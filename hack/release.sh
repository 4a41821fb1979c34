#!/usr/bin/env bash
# Writes a release into dist: release.sh VERSION OS/ARCH...
# That is an archive and a sandbox's programs for each platform and, where GITHUB_REPOSITORY says whose it is,
# the krew plugin and the chart.
set -euo pipefail
declare -r version=$1
shift
source "$(dirname "$0")/release-names.sh"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
rm -rf dist
mkdir dist "$work/common"
cp -R LICENSE README.md docs deploy "$work/common"
find "$work/common/deploy" -name '*.go' -delete

declare -r krew=dist/shakedown.yaml
if [[ -n $repository ]]; then
  go run ./hack/stamp "$work/common/deploy" "$image" "$version" dist
  LDFLAGS+=" -X $(go list -m)/internal/simulator/upstream.releaseURL=https://github.com/$repository/releases/download/$version"
  cat >"$krew" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: shakedown
spec:
  version: $version
  homepage: https://github.com/$repository
  shortDescription: Find why KubeVirt VMs stick on Karpenter nodes
  description: |
    Names the cause when a KubeVirt VM does not start on nodes that Karpenter
    launches, predicts which VMs will stick, and tests a cluster with faults.
  platforms:
END
else
  echo "without GITHUB_REPOSITORY=OWNER/NAME there is no image to point at, so this makes only the archives and the programs" >&2
fi

for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/}
  name=shakedown_${version}_${os}_$arch
  cp -R "$work/common" "$work/$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch GOGC=400 go build -trimpath -ldflags "$LDFLAGS" -o "$work/$name/shakedown" ./cmd/shakedown
  ln -s shakedown "$work/$name/kubectl-shakedown"
  ln -s shakedown "$work/$name/kubectl_complete-shakedown"
  tar -czf "dist/$name.tar.gz" -C "$work" "$name"
  [[ -n $repository ]] || continue

  # krew refuses an archive that has a link.
  plugin=kubectl-$name.tar.gz
  tar -czf "dist/$plugin" -C "$work/$name" shakedown LICENSE
  sum=$(shasum -a 256 "dist/$plugin")
  cat >>"$krew" <<END
    - selector: {matchLabels: {os: $os, arch: $arch}}
      uri: https://github.com/$repository/releases/download/$version/$plugin
      sha256: "${sum%% *}"
      bin: shakedown
END
done
go run ./hack/programs dist "$@"
(cd dist && shasum -a 256 -- *) >"$work/checksums.txt"
mv "$work/checksums.txt" dist
