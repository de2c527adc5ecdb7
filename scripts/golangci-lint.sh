#!/bin/sh
# Links .cache/bin/golangci-lint to the pinned release, which is built once
# into the user's cache directory, where every checkout finds it.
set -eu
cd "$(dirname "$0")/.."

version=v2.15.0
# It can only read code as new as the Go that built it.
dir=${XDG_CACHE_HOME:-$HOME/.cache}/penstock/golangci-lint-$version-$(go env GOVERSION)

if [ ! -x "$dir/golangci-lint" ]; then
	echo "building golangci-lint $version" >&2
	GOBIN=$dir go install -ldflags='-s -w' "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$version"
fi
mkdir -p .cache/bin
ln -sf "$dir/golangci-lint" .cache/bin/golangci-lint
