#!/usr/bin/env bash
# One node: containerd, kubelet and kube-proxy in namespaces of their own.
# usage: node.sh NAME FOLDER ARCHIVES, where FOLDER holds what node-files.ts wrote.
set -euo pipefail
name=$1 folder=$2 archives=$3

if [ "${4:-}" != inside ]; then
  # Joined first, so that the node's cgroup namespace is rooted at its own cgroup.
  while read -r _ _ _ cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$folder/cgroups"
  exec ip netns exec "$name" unshare --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
    catatonit -- "$0" "$@" inside
fi

echo "$name" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward

mount -o remount,bind,ro /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while read -r mount_point type options _; do
  mkdir "$mount_point"
  mount -t "$type" -o "$options" cgroup "$mount_point"
done <"$folder/cgroups"

# Privileged pods and hostPath volumes see these, and so nothing of the real machine's.
mkdir "$folder/dev"
mount -t tmpfs -o mode=755 tmpfs "$folder/dev"
cp -a /dev/{null,zero,full,random,urandom,tty,kmsg,fd,stdin,stdout,stderr} "$folder/dev"
mkdir "$folder"/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts "$folder/dev/pts"
ln -s pts/ptmx "$folder/dev/ptmx"
mount --rbind "$folder/dev" /dev
for private in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$private"; done

# The kubelet insists on these settings, which no namespace isolates. It gets copies that already say so.
for area in vm kernel fs; do mount --bind -o ro "/proc/sys/$area" "/proc/sys/$area"; done
while read -r setting value; do
  copy=/run/sysctl-${setting//\//-}
  echo "$value" >"$copy"
  mount --bind "$copy" "/proc/sys/$setting"
done <<SETTINGS
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/panic 10
kernel/panic_on_oops 1
kernel/keys/root_maxkeys 1000000
kernel/keys/root_maxbytes 25000000
SETTINGS
mount --make-rshared /

containerd --config "$folder/containerd.toml" &
# ctr waits for the socket.
for archive in "$archives"/*.tar; do ctr --connect-timeout 2m --namespace k8s.io images import "$archive"; done
kubelet --config "$folder/kubelet.json" --kubeconfig "$folder/kubeconfig" --node-ip "$(cat "$folder/address")" &
kube-proxy --config "$folder/kube-proxy.json" &
wait -n
