#!/usr/bin/env bash
# Build localhost/{pause,golang}:dev from files on this machine. Run it inside sandbox.sh.
# Usage: base-images.sh OUT_DIR   (writes OUT_DIR/pause.tar)
set -euo pipefail
T=$(mktemp -d); trap 'rm -rf "$T"' EXIT
gcc -static -Os -o "$T/pause" -x c - <<'EOF'
#include <signal.h>
#include <unistd.h>
static void exit_on_signal(int s) { _exit(0); }
int main(void) {
  signal(SIGTERM, exit_on_signal); signal(SIGINT, exit_on_signal); signal(SIGCHLD, SIG_IGN);
  for (;;) pause();
}
EOF
c=$(buildah from scratch); buildah copy -q "$c" "$T/pause" /pause
buildah config --entrypoint '["/pause"]' --user 65535:65535 "$c"; buildah commit -q --rm "$c" localhost/pause:dev
rm -f "$1/pause.tar"; buildah push -q localhost/pause:dev "docker-archive:$1/pause.tar:localhost/pause:dev"

# Substitute for the golang base image: busybox and this machine's Go toolchain (no cgo).
c=$(buildah from scratch); m=$(buildah mount "$c")
mkdir -p "$m/etc" "$m/bin" "$m/usr/local" "$m/root"; mkdir -m 1777 "$m/tmp"
cp /bin/busybox "$m/bin/"; for a in $(busybox --list); do [ -e "$m/bin/$a" ] || ln -s busybox "$m/bin/$a"; done
cp -a "$(go env GOROOT)" "$m/usr/local/go"
buildah config --env PATH=/usr/local/go/bin:/bin --env GOPATH=/go --env HOME=/root --env GOPROXY=off "$c"
buildah commit -q --rm "$c" localhost/golang:dev
