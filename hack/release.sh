#!/usr/bin/env bash
# Writes an archive for each platform, and their checksums, into dist: release.sh VERSION OS/ARCH...
set -euo pipefail
declare -r version=$1
shift

rm -rf dist
for platform in "$@"; do
  name=shakedown_${version}_${platform/\//_}
  mkdir -p "dist/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} GOGC=400 go build -trimpath -ldflags "$LDFLAGS" -o "dist/$name/shakedown" ./cmd/shakedown
  ln -s shakedown "dist/$name/kubectl-shakedown"
  ln -s shakedown "dist/$name/kubectl_complete-shakedown"
  cp -R LICENSE README.md docs deploy "dist/$name"
  rm "dist/$name"/deploy/*.go
  tar -czf "dist/$name.tar.gz" -C dist "$name"
  rm -r "dist/$name"
done
cd dist
shasum -a 256 -- *.tar.gz >checksums.txt
