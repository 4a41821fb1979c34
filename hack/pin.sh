#!/usr/bin/env bash
# Regenerates one pin: the go.mod and go.sum from which an upstream program is built.
#
#   hack/pin.sh NAME MODULE VERSION PACKAGE...
#
# Upstream's replace block is repeated, because Go ignores it outside upstream's own module.
# STAGING gives the version for replacements that point into upstream's tree. REQUIRE lists each
# MODULE@VERSION to use instead of the one that upstream asks for. SYSTEMS lists the systems that
# the program builds on, if not both linux and darwin. LIKE names a pin whose Kubernetes libraries
# to use, with all that client-go needs: they are half of a build, and then compile only once.
set -euo pipefail

if (($# < 4)); then
  echo "usage: [STAGING=VERSION] [REQUIRE=MODULE@VERSION] [SYSTEMS=linux] [LIKE=NAME]" \
    "$0 NAME MODULE VERSION PACKAGE..." >&2
  exit 2
fi
declare -r name=$1 module=$2 version=$3
shift 3
pins=$(cd "$(dirname "$0")/../internal/simulator/upstream/pins" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

go mod init "shakedown.pin/$name"
go mod edit -go=1.26.0 -require="$module@$version"
for required in ${REQUIRE:-}; do
  go mod edit -require="$required"
done
upstream=$(go mod download -json "$module@$version" | sed -n 's/.*"GoMod": "\(.*\)",/\1/p')
while read -r old _ new new_version; do
  if [[ $new != .* ]]; then
    go mod edit -replace="$old=$new@$new_version"
  elif [[ -n ${STAGING:-} ]]; then
    go mod edit -replace="$old=$old@$STAGING"
  fi
done < <(grep '=>' "$upstream" | grep -v '^\s*//' | sed 's/^replace //')

for package in "$@"; do
  go mod edit -tool="$package"
done
# Listing records only what a build needs; tidying would also fetch upstream's test dependencies.
list() {
  for system in ${SYSTEMS:-linux darwin}; do
    GOOS=$system CGO_ENABLED=0 go list -mod=mod -deps "$@" >/dev/null
  done
}
# requirements prints MODULE@VERSION for all that a go.mod requires.
requirements() {
  awk '/^[a-z]+ \($/ {block=$1} /^\)/ {block=""} block=="require" && $2 ~ /^v/ {print $1 "@" $2}' "$1"
}

if [[ -n ${LIKE:-} ]]; then
  while read -r _ old _ new new_version; do
    go mod edit -replace="$old=$new@$new_version"
  done < <(grep '^replace k8s.io/' "$pins/$LIKE.mod")
  client=$(go mod download -json "$(requirements "$pins/$LIKE.mod" | grep '^k8s.io/client-go@')" |
    sed -n 's/.*"GoMod": "\(.*\)",/\1/p')
  shared=$(requirements "$pins/$LIKE.mod" | grep -F -f <(requirements "$client" | sed 's/@.*/@/; $a k8s.io/client-go@'))
  # Go takes the highest version that anything asks for, so each higher one must be excluded.
  higher=$(requirements "$upstream" | grep -F -f <(sed 's/@.*/@/' <<<"$shared") | grep -vxF "$shared")
  while [[ -n $higher ]]; do
    # shellcheck disable=SC2046,SC2086
    go mod edit $(printf -- '-exclude=%s ' $higher) $(printf -- '-require=%s ' $shared)
    list "$@"
    higher=$(requirements go.mod | grep -F -f <(sed 's/@.*/@/' <<<"$shared") | grep -vxF "$shared" || true)
  done
fi
list "$@"
cp go.mod "$pins/$name.mod"
cp go.sum "$pins/$name.sum"
