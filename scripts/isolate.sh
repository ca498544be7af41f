#!/bin/sh
# Runs a command, as root, where it can start a Docker engine that touches nothing else.
#
# It gets network, mount and process namespaces of its own. There is no way out
# of that network and no other engine's socket in sight, and when the command
# ends the kernel removes every process, mount, interface and firewall rule.
set -eu

if [ $$ != 1 ]; then
	TMPDIR=$(mktemp -d "${TMPDIR:-/tmp}/usher-XXXXXX")
	chmod 711 "$TMPDIR"
	export TMPDIR
	# Files and control groups are all that outlast the namespaces. The tests name the group after the folder.
	clean_up() {
		rm -rf "$TMPDIR"
		find /sys/fs/cgroup -depth -type d -path "*/${TMPDIR##*/}*" -delete
	}
	trap clean_up EXIT
	trap 'exit 1' HUP INT TERM
	unshare --net --mount --pid --mount-proc --kill-child "$0" "$@"
	exit
fi

tools=$(cd "$(dirname "$0")/../.tools/containers" && pwd -P)
libraries=$(dirname "$tools"/usr/lib/*/xtables)
export PATH="$tools/usr/sbin:$tools/usr/bin:$tools/sbin:$tools/bin:$PATH"
export LD_LIBRARY_PATH="$libraries:$tools/lib/${libraries##*/}" XTABLES_LIBDIR="$libraries/xtables"
export USHER_CONTAINER_TOOLS="$tools"
unset DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
export DOCKER_HOST="unix://$TMPDIR/docker.sock" DOCKER_CONFIG="$TMPDIR/docker-client"

ip link set lo up
mount -t tmpfs tmpfs /run
# Docker, containerd and CNI each write to a fixed place below these. Here those writes go to /run.
for folder in /etc /opt /var/lib; do
	mkdir -p "/run/changes$folder" "/run/work$folder"
	mount -t overlay overlay -o "lowerdir=$folder,upperdir=/run/changes$folder,workdir=/run/work$folder" "$folder"
done
mkdir -p /var/lib/cni
mount -t tmpfs tmpfs /var/lib/cni
rm -f /etc/resolv.conf
echo "nameserver 127.0.0.1" >/etc/resolv.conf

exec tini-static -- "$@"
