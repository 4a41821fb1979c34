# Sourced with $version set. It names what is released after GITHUB_REPOSITORY, as $repository and $image.
declare -r repository=${GITHUB_REPOSITORY-}
declare image=

refuse() {
  echo "$1" >&2
  exit 2
}

if [[ -n $repository ]]; then
  [[ $repository =~ ^[A-Za-z0-9-]+/[A-Za-z0-9._-]+$ ]] || refuse "GITHUB_REPOSITORY must be OWNER/NAME"
  [[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] ||
    refuse "krew and Helm need a VERSION such as v1.2.3, and not $version"
  image=ghcr.io/$(tr '[:upper:]' '[:lower:]' <<<"$repository")
  [[ $image != ghcr.io/shakedown/* ]] || refuse "the account shakedown is somebody else's: name your own repository"
  [[ ${image##*/} =~ ^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$ ]] || refuse "a registry would not take the name $image"
fi
