#!/bin/sh
# Links .cache/bin/golangci-lint to the pinned release, which is installed once
# into the user's cache directory, where every checkout finds it.
set -eu
cd "$(dirname "$0")/.."

version=2.16.0
# It can only read code as new as the Go that built it.
dir=${XDG_CACHE_HOME:-$HOME/.cache}/penstock/golangci-lint-$version-$(go env GOVERSION)

if [ ! -x "$dir/bin/golangci-lint" ]; then
	echo "installing golangci-lint $version" >&2
	GOFLAGS= CGO_ENABLED=0 GOGC=400 GOBIN=$dir/bin go install -gcflags=all=-dwarf=false -ldflags='-s -w' \
		"github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
mkdir -p .cache/bin
ln -sf "$dir/bin/golangci-lint" .cache/bin/golangci-lint
