#!/usr/bin/env bash
# Installs shakedown, its names as a kubectl plugin, and its completions: install.sh PROGRAM PREFIX
set -euo pipefail
declare -r program=$1 prefix=$2

mkdir -p "$prefix"/{bin,share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
install -m 0755 "$program" "$prefix/bin/shakedown"
ln -sf shakedown "$prefix/bin/kubectl-shakedown"
ln -sf shakedown "$prefix/bin/kubectl_complete-shakedown"
"$program" completion bash >"$prefix/share/bash-completion/completions/shakedown"
"$program" completion zsh >"$prefix/share/zsh/site-functions/_shakedown"
"$program" completion fish >"$prefix/share/fish/vendor_completions.d/shakedown.fish"
echo "installed $prefix/bin/shakedown"
[[ :$PATH: == *":$prefix/bin:"* ]] || echo "add $prefix/bin to your PATH"
