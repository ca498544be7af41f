#!/bin/sh
# Puts the programs that development needs into .tools, unless they are there.
#
#   servers     .tools/bin/{nomad,consul,redis-server}
#   nomad-new   .tools/nomad-new/bin/nomad
#   lint        .tools/lint/bin/golangci-lint
#   node        npm on PATH, or else .tools/node/bin/npm
#   browser     Chromium or Chrome, from the system's packages
#   examples    python3, curl and openssl, likewise
set -eu

NOMAD_NEW=1.11.3
GOLANGCI_LINT=2.12.2

tools=$PWD/.tools
. "${0%/*}/../internal/devstack/fetch.sh"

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

# What the examples in the manual call.
examples() {
	for program in python3 curl openssl; do
		have $program ||
			{ have apt-get && as_root apt-get update && as_root apt-get install -y --no-install-recommends $program; } ||
			need "$program on PATH"
	done
}

for group; do
	case $group in
	servers) servers install_redis_package ;;
	nomad-new) nomad_new ;;
	lint) lint ;;
	node) node ;;
	browser) browser ;;
	examples) examples ;;
	*) say "usage: scripts/tools.sh [servers] [nomad-new] [lint] [node] [browser] [examples]" && exit 2 ;;
	esac
done
finish
