#!/bin/sh
# Puts the programs that development needs into .tools, unless they are there.
#
#   servers     .tools/bin/{nomad,consul,redis-server}
#   nomad-new   .tools/nomad-new/bin/nomad
#   lint        .tools/lint/bin/golangci-lint
#   node        npm on PATH, or else .tools/node/bin/npm
#   browser     Chromium or Chrome, from the system's packages
#
# They come from conda-forge if micromamba, mamba or conda is installed, and
# otherwise from their makers. HASHICORP_RELEASES names a mirror of
# releases.hashicorp.com.
set -eu

NOMAD=1.6.3
CONSUL=1.7.3
VALKEY=9.1.0
NOMAD_NEW=1.11.3
GOLANGCI_LINT=2.12.2

tools=$PWD/.tools
releases=${HASHICORP_RELEASES:-https://releases.hashicorp.com}

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# is_version PROGRAM VERSION
is_version() {
	CHECKPOINT_DISABLE=1 "$1" version 2>/dev/null | grep -qE "[ v]$2([^0-9]|\$)"
}

# from_conda PREFIX PACKAGE...
from_conda() {
	prefix=$1
	shift
	for conda in micromamba mamba conda; do
		have $conda || continue
		say "Installing $* from conda-forge with $conda"
		rm -rf "$prefix"
		$conda create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 && return
	done
	return 1
}

download() {
	if have curl; then curl -fsSL --retry 2 -o "$2" "$1"; else wget -q -O "$2" "$1"; fi
}

sha256() {
	if have sha256sum; then sha256sum "$1"; else shasum -a 256 "$1"; fi | cut -d ' ' -f 1
}

# from_hashicorp PRODUCT VERSION FOLDER
from_hashicorp() {
	platform=$(go env GOHOSTOS)_$(go env GOHOSTARCH)
	# This Consul is older than Apple's own processors, and runs under Rosetta.
	[ "$1 $platform" != "consul darwin_arm64" ] || platform=darwin_amd64
	archive=$1_$2_$platform.zip
	scratch=$tools/download

	say "Downloading $releases/$1/$2/$archive"
	mkdir -p "$scratch" "$3" &&
		download "$releases/$1/$2/$1_$2_SHA256SUMS" "$scratch/sums" &&
		download "$releases/$1/$2/$archive" "$scratch/$archive" || return 1
	if ! grep -qxF "$(sha256 "$scratch/$archive")  $archive" "$scratch/sums"; then
		say "$archive does not match its published checksum, so it was not installed"
		rm -rf "$scratch"
		return 1
	fi
	rm -f "$3/$1"
	unzip -q "$scratch/$archive" "$1" -d "$3" && chmod +x "$3/$1" && rm -rf "$scratch"
}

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

link_system_redis() {
	found=$(command -v redis-server || command -v valkey-server) && ln -sf "$found" "$tools/bin/redis-server"
}

has_redis() { [ -x "$tools/bin/redis-server" ]; }
has_nomad() { is_version "$tools/bin/nomad" $NOMAD; }
has_consul() { is_version "$tools/bin/consul" $CONSUL; }

servers() {
	has_nomad && has_consul && has_redis && return
	mkdir -p "$tools/bin"
	if from_conda "$tools/servers" nomad=$NOMAD consul=$CONSUL valkey-server=$VALKEY; then
		for program in nomad consul redis-server redis-cli; do
			ln -sf "../servers/bin/$program" "$tools/bin/$program"
		done
		return
	fi
	has_nomad || from_hashicorp nomad $NOMAD "$tools/bin" || need "Nomad $NOMAD as .tools/bin/nomad"
	has_consul || from_hashicorp consul $CONSUL "$tools/bin" || need "Consul $CONSUL as .tools/bin/consul"
	has_redis || link_system_redis || { install_redis_package && link_system_redis; } ||
		need "Redis 7 or later, or Valkey, on PATH"
}

nomad_new() {
	is_version "$tools/nomad-new/bin/nomad" $NOMAD_NEW ||
		from_conda "$tools/nomad-new" nomad=$NOMAD_NEW ||
		from_hashicorp nomad $NOMAD_NEW "$tools/nomad-new/bin" ||
		need "Nomad $NOMAD_NEW as .tools/nomad-new/bin/nomad"
}

lint() {
	is_version "$tools/lint/bin/golangci-lint" $GOLANGCI_LINT ||
		from_conda "$tools/lint" golangci-lint=$GOLANGCI_LINT ||
		GOBIN=$tools/lint/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$GOLANGCI_LINT ||
		need "golangci-lint $GOLANGCI_LINT as .tools/lint/bin/golangci-lint"
}

node() {
	have npm || [ -x "$tools/node/bin/npm" ] ||
		from_conda "$tools/node" nodejs=22 ||
		{ have apt-get && as_root apt-get update && as_root apt-get install -y --no-install-recommends nodejs npm; } ||
		need "Node.js 18.18 or later, with npm, on PATH"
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

missing=
need() { missing="$missing
  - $1"; }

for group; do
	case $group in
	servers) servers ;;
	nomad-new) nomad_new ;;
	lint) lint ;;
	node) node ;;
	browser) browser ;;
	*) say "usage: scripts/tools.sh [servers] [nomad-new] [lint] [node] [browser]" && exit 2 ;;
	esac
done

if [ -n "$missing" ]; then
	say "
Set-up did not finish. Install micromamba (https://mamba.readthedocs.io) and
run this again, or provide these yourself:$missing"
	exit 1
fi
