#!/usr/bin/env bash
# Installs the dependencies of local.sh: Debian's container tools, and Kubernetes from conda-forge in the cache
# directory.
set -euo pipefail
packages=(containerd runc containernetworking-plugins buildah iptables nftables conntrack dnsmasq-base busybox-static
  iproute2 jq openssl gcc libc6-dev procps)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kafkasink/kubernetes
if [ ! -x "$prefix/bin/actionlint" ]; then
  command -v micromamba >/dev/null || { echo "install micromamba first: Kubernetes comes from conda-forge" >&2; exit 1; }
  micromamba create -y -q -p "$prefix" -c conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd actionlint
fi
