#!/bin/bash
# Written by Tenon. Arguments: the Kubernetes version, and the swap device if it is not the usual one.
set -euo pipefail
shopt -s nullglob
version=$1 swap=${2:-}
export DEBIAN_FRONTEND=noninteractive

retry() {
  for _ in 1 2 3 4; do "$@" && return; sleep 10; done
  "$@"
}
install_packages() {
  retry apt-get update
  retry apt-get install -y --allow-downgrades --allow-change-held-packages -o DPkg::Lock::Timeout=120 "$@"
}
run_all() {
  for command in "$1"/*; do bash -e "$command"; done
}

if [ -n "$swap" ]; then
  sed -i '/[[:space:]]swap[[:space:]]/d' /etc/fstab
  echo "/dev/$swap none swap sw 0 0" >> /etc/fstab
  swapon -a || echo "swap was not turned on" >&2
fi

printf '%s\n' overlay br_netfilter > /etc/modules-load.d/kubernetes.conf
modprobe -a overlay br_netfilter
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-ip{,6}tables > /etc/sysctl.d/90-kubernetes.conf
sysctl -p /etc/sysctl.d/90-kubernetes.conf

if ! command -v containerd; then
  install_packages containerd
  mkdir -p /etc/containerd
  # Not an edit of the default, which in some 2.x releases lacks the key. 1.x and 2.x both read this.
  cat > /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
END
  systemctl restart containerd
fi

if [ "$(kubelet --version 2>/dev/null)" != "Kubernetes v$version" ] || ! command -v kubeadm; then
  packages="https://pkgs.k8s.io/core:/stable:/v${version%.*}/deb/"
  install_packages ca-certificates curl
  mkdir -p /etc/apt/keyrings
  retry curl -fsSL -o /etc/apt/keyrings/kubernetes.asc "${packages}Release.key"
  echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $packages /" > /etc/apt/sources.list.d/kubernetes.list
  install_packages "kubelet=$version-*" "kubeadm=$version-*" conntrack
  apt-mark hold kubelet kubeadm
fi
systemctl enable --now containerd
systemctl enable kubelet

run_all /etc/tenon/pre-join
kubeadm join --config /etc/tenon/kubeadm.yaml
rm /etc/tenon/kubeadm.yaml
run_all /etc/tenon/post-join
