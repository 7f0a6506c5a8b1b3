#!/bin/busybox sh
# The guest's first process. It loads the drivers, makes the host's files the root, and hands over
# to the agent. If it fails, the kernel panics and QEMU exits.
set -e
/bin/busybox --install -s /bin

# The names start with numbers, which put each module after those it needs.
for module in /modules/*; do
    insmod "$module"
done

mkdir /host /changes /merged
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=524288,cache=loose host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /merged

# /tmp stays the host's, since the checkout may be there.
mount -t proc proc /merged/proc
mount -t sysfs sysfs /merged/sys
mount -t devtmpfs devtmpfs /merged/dev
mount -t tmpfs tmpfs /merged/run

mkdir /merged/run/bin
cp /bin/busybox /agent /merged/run/bin
exec switch_root /merged /bin/bash /run/bin/agent
