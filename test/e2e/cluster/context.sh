#!/usr/bin/env bash
# Writes the build context of the suite's image to DIR.
set -euo pipefail
dir=$1
cd "$(dirname "$0")/../../.."
mkdir -p "$dir/tmp"
CGO_ENABLED=0 GOOS=linux go test -c -trimpath -tags cluster -o "$dir/e2e.test" ./test/e2e
CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags='-s -w' -o "$dir/sink" ./cmd/sink
cp -r examples test/e2e/cluster/Dockerfile "$dir/"
