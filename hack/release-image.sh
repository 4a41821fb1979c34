#!/usr/bin/env bash
# Pushes an image for each Linux archive in dist, and then one name for them all: release-image.sh VERSION
set -euo pipefail
declare -r version=$1
source "$(dirname "$0")/release-names.sh"
[[ -n $repository ]] || refuse "GITHUB_REPOSITORY must name the repository whose image this is"

declare -a pushed=()
for archive in "dist/shakedown_${version}_linux_"*.tar.gz; do
  [[ -f $archive ]] || refuse "dist has no archive of $version for Linux: run make release first"
  name=$(basename "$archive" .tar.gz)
  arch=${name##*_}
  # The Dockerfile takes the program from where `make image` leaves it.
  mkdir -p bin/linux
  tar -xzf "$archive" -C bin/linux --strip-components=1 "$name/shakedown"
  docker buildx build --push --platform "linux/$arch" --tag "$image:$version-$arch" \
    --label "org.opencontainers.image.source=https://github.com/$repository" \
    --label "org.opencontainers.image.version=$version" .
  pushed+=("$image:$version-$arch")
done
docker buildx imagetools create --tag "$image:$version" "${pushed[@]}"
