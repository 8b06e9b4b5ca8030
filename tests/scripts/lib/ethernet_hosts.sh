# shellcheck shell=bash
# Two hosts, A and B, made of network namespaces with one cable between their eth0. Each also has a
# docker0 with the same address. No setting is given, and nothing outside can be reached.
# shellcheck disable=SC2016 # the ranks expand these
if [[ $EUID == 0 && -z ${TEST_OWN_NETWORK:-} ]]; then
    TEST_OWN_NETWORK=1 exec unshare --mount --net "$0" "$@"
fi
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
need_root
unset UCX_TLS UCX_NET_DEVICES QMP_TCP_INTERFACE
export TEST_NAMESPACES=$scratch
trap 'umount "$scratch"/{A,B,sys}; rm -rf --one-file-system "$scratch"' EXIT

# on HOST COMMAND...
on() {
    nsenter --net="$scratch/$1" "${@:2}"
}

# add_interface HOST NAME ADDRESS: one that leads nowhere.
add_interface() {
    on "$1" ip link add "$2" up type veth peer name "$2-end"
    on "$1" ip link set "$2-end" up
    on "$1" ip address add "$3" dev "$2"
}

for host in A B; do
    touch "$scratch/$host"
    unshare --net="$scratch/$host" ip link set lo up
    add_interface $host docker0 172.17.0.1/16
done
ip link add eth0 netns "$scratch/A" type veth peer name eth0 netns "$scratch/B"
on A ip address add 198.18.0.1/24 dev eth0
on B ip address add 198.18.0.2/24 dev eth0
for host in A B; do on $host ip link set eth0 up; done
for host in A B; do
    until on $host ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done
done

# set_fabric CLASS/DEVICE: what both hosts see in /sys/class; nothing if it is empty.
set_fabric() {
    mount -t tmpfs none /sys/class
    ln -s "$scratch/sys/class/net" /sys/class/net
    [[ -z $1 ]] || mkdir -p "/sys/class/$1"
}
mkdir "$scratch/sys"
on A mount -t sysfs none "$scratch/sys"
set_fabric ''

# Goes before a command: the lower half of the ranks is on A.
cat >"$scratch/on_two_hosts" <<'SCRIPT'
#!/bin/sh
[ $((2 * PMI_RANK)) -lt "$PMI_SIZE" ] && host=A || host=B
exec nsenter --net="$TEST_NAMESPACES/$host" unshare -u sh -c 'hostname "$0"; exec "$@"' $host "$@"
SCRIPT
chmod +x "$scratch/on_two_hosts"
PATH=$scratch:$PATH
