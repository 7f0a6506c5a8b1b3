#!/bin/bash
# Serves xtask over a virtio serial port.
#
# A request is a line of shell that ends with a NUL. A reply is "STATUS LENGTH", a newline, and that
# many bytes of output. One empty reply at the start says that the guest is up.
#
# Under emulation busybox starts several times faster than the host's programs, so it is used
# wherever it will do.

export PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin
ulimit -l unlimited
pids=()

# start_job NUMBER SECONDS COMMAND
start_job() {
    timeout --kill-after=2 "$2" bash -c "$3" >"/run/job.$1" 2>&1 &
    pids[$1]=$!
}

# wait_job NUMBER
wait_job() {
    wait "${pids[$1]}"
    local status=$?
    busybox cat "/run/job.$1"
    return $status
}

# stop_job NUMBER
stop_job() {
    kill "${pids[$1]}" 2>/dev/null
    wait_job "$1"
}

# The port appears a moment after its driver has loaded.
until port=(/dev/vport*) && [[ -e $port ]]; do
    sleep 0.05
done
exec 3<>"$port"

echo "0 0" >&3
while IFS= read -r -d '' request <&3; do
    eval "$request" </dev/null >/run/reply 2>&1 3>&-
    echo "$? $(busybox stat -c %s /run/reply)" >&3
    busybox cat /run/reply >&3
done
