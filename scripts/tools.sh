#!/bin/sh
# Puts the programs that development needs into .tools, unless they are there.
#
#   servers     .tools/bin/{nomad,consul,redis-server}
#   nomad-new   .tools/nomad-new/bin/nomad
#   lint        .tools/lint/bin/golangci-lint
#   caddy       .tools/caddy/bin/caddy, the proxy that the gateway is measured against
#   s3          .tools/s3/bin/weed, SeaweedFS, the S3 server of the tests
#   prometheus  .tools/prometheus/usr/bin/{prometheus,promtool}, which check the rules and queries in deploy/
#   luacheck    luacheck on PATH, from the system's packages
#   node        npm on PATH, or else .tools/node/bin/npm
#   npm         node_modules, with the packages that package-lock.json pins
#   browser     Chromium or Chrome, from the system's packages
#   examples    python3, curl and openssl, likewise
#   programs    .tools/programs/bin: JupyterLab and PostgreSQL, for examples/class and examples/previews
#   containers  .tools/containers: Docker, CNI plugins, iptables, a registry and BusyBox
set -eu

GOLANGCI_LINT=2.12.2
CADDY=2.11.2
SEAWEEDFS=4.18
JUPYTERLAB=4.6.4
POSTGRESQL=18.6

tools=$PWD/.tools
. "${0%/*}/../internal/stack/devstack/fetch.sh"

as_root() {
	say "Running: $*"
	if [ "$(id -u)" = 0 ]; then "$@"; else have sudo && sudo "$@"; fi >&2
}

install_redis_package() {
	if have brew; then brew install valkey >&2
	elif have apt-get; then as_root apt-get update && as_root apt-get install -y redis-server
	elif have dnf; then as_root dnf install -y valkey || as_root dnf install -y redis
	elif have apk; then as_root apk add redis
	elif have pacman; then as_root pacman -S --noconfirm valkey
	else return 1
	fi
}

lint() {
	is_version "$tools/lint/bin/golangci-lint" $GOLANGCI_LINT ||
		from_conda "$tools/lint" golangci-lint=$GOLANGCI_LINT ||
		GOBIN=$tools/lint/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$GOLANGCI_LINT ||
		need "golangci-lint $GOLANGCI_LINT as .tools/lint/bin/golangci-lint"
}

caddy() {
	is_version "$tools/caddy/bin/caddy" $CADDY ||
		from_conda "$tools/caddy" caddy=$CADDY ||
		need "Caddy $CADDY as .tools/caddy/bin/caddy"
}

s3() {
	[ -x "$tools/s3/bin/weed" ] ||
		from_conda "$tools/s3" seaweedfs=$SEAWEEDFS ||
		need "SeaweedFS $SEAWEEDFS as .tools/s3/bin/weed"
}

has_program() { ls "$tools/programs/conda-meta/$1-$2-"*.json >/dev/null 2>&1; }

programs() {
	{ has_program jupyterlab $JUPYTERLAB && has_program postgresql $POSTGRESQL; } ||
		from_conda "$tools/programs" jupyterlab=$JUPYTERLAB postgresql=$POSTGRESQL ||
		need "conda-forge's JupyterLab $JUPYTERLAB and PostgreSQL $POSTGRESQL, as the environment .tools/programs"
}

install_luacheck_package() {
	if have brew; then brew install luacheck >&2
	elif have apt-get; then as_root apt-get update && as_root apt-get install -y --no-install-recommends lua-check
	else return 1
	fi
}

node() {
	have npm || [ -x "$tools/node/bin/npm" ] ||
		from_conda "$tools/node" nodejs=22 ||
		{ have apt-get && as_root apt-get update && as_root apt-get install -y --no-install-recommends nodejs npm; } ||
		need "Node.js 18.18 or later, with npm, on PATH"
}

# npm writes its own copy of the lock last, so that marks the end.
npm_packages() {
	node
	[ -n "$(find node_modules/.package-lock.json -newer package-lock.json 2>/dev/null)" ] ||
		PATH="$PATH:$tools/node/bin" npm ci --no-audit --no-fund --ignore-scripts >&2 ||
		need "the packages of package-lock.json in node_modules"
}

install_chromium_package() {
	if have apt-get; then as_root apt-get update && as_root apt-get install -y --no-install-recommends chromium fonts-dejavu-core
	elif have dnf; then as_root dnf install -y chromium
	elif have apk; then as_root apk add chromium
	elif have pacman; then as_root pacman -S --noconfirm chromium
	else return 1
	fi
}

# The tests look for a browser in the same places.
browser() {
	for program in "${USHER_BROWSER:-chromium}" chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
		have "$program" && return
	done
	install_chromium_package || need "Chromium or Chrome on PATH, or its path in USHER_BROWSER"
}

# What the examples in the manual call.
examples() {
	for program in python3 curl openssl; do
		have $program ||
			{ have apt-get && as_root apt-get update && as_root apt-get install -y --no-install-recommends $program; } ||
			need "$program on PATH"
	done
}

# The packages are unpacked and not installed, so that no service starts. With
# them come the libraries that they need and that this machine lacks.
unpack_debian() (
	folder=$1
	shift
	as_root apt-get update || exit
	lacking=$(apt-get install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }')
	rm -rf "$folder" && mkdir -p "$folder/packages" && cd "$folder/packages" || exit
	# shellcheck disable=SC2086
	apt-get download -o APT::Sandbox::User="$(id -un)" "$@" $lacking >&2 || exit
	for package in *.deb; do
		dpkg -x "$package" "$folder" || exit
	done
	rm -r "$folder/packages"
)

# The links are those that the packages' own scripts would make. They come last, so they also mark the end.
containers() {
	[ -x "$tools/containers/usr/sbin/iptables" ] || {
		have apt-get &&
			unpack_debian "$tools/containers" docker.io containerd runc tini containernetworking-plugins \
				iptables iproute2 docker-registry busybox-static &&
			ln -s xtables-nft-multi "$tools/containers/usr/sbin/ip6tables" &&
			ln -s xtables-nft-multi "$tools/containers/usr/sbin/iptables"
	} || need "Debian's packages of Docker, unpacked in .tools/containers (see scripts/tools.sh)"
}

prometheus() {
	[ -x "$tools/prometheus/usr/bin/promtool" ] ||
		{ have apt-get && unpack_debian "$tools/prometheus" prometheus; } ||
		need "prometheus and promtool in .tools/prometheus/usr/bin"
}

for group; do
	case $group in
	servers) servers install_redis_package ;;
	nomad-new) nomad_new ;;
	lint) lint ;;
	caddy) caddy ;;
	s3) s3 ;;
	prometheus) prometheus ;;
	luacheck) have luacheck || install_luacheck_package || need "luacheck on PATH" ;;
	node) node ;;
	npm) npm_packages ;;
	browser) browser ;;
	examples) examples ;;
	programs) programs ;;
	containers) containers ;;
	*) say "usage: scripts/tools.sh [servers] [nomad-new] [lint] [caddy] [s3] [prometheus] [luacheck] [node] [npm] [browser] [examples] [programs] [containers]" && exit 2 ;;
	esac
done
finish
