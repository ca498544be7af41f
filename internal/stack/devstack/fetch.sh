# shellcheck shell=sh
# Functions that put Nomad, Consul and Redis into $tools/bin, unless they are there.
# `usher dev` and scripts/tools.sh both use them.
#
# The programs come from conda-forge if micromamba, mamba or conda is installed, and
# otherwise from their makers. HASHICORP_RELEASES names a mirror of
# releases.hashicorp.com.

NOMAD=1.6.3
NOMAD_NEW=1.11.3
CONSUL=1.7.3
VALKEY=9.1.0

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
	case $(uname -s) in Darwin) platform=darwin ;; *) platform=linux ;; esac
	case $(uname -m) in arm64 | aarch64) platform=${platform}_arm64 ;; *) platform=${platform}_amd64 ;; esac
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

link_system_redis() {
	found=$(command -v redis-server || command -v valkey-server) && ln -sf "$found" "$tools/bin/redis-server"
}

has_redis() { [ -x "$tools/bin/redis-server" ]; }
has_nomad() { is_version "$tools/bin/nomad" $NOMAD; }
has_consul() { is_version "$tools/bin/consul" $CONSUL; }

# servers [COMMAND]: COMMAND may install Redis from the system's packages.
servers() {
	has_nomad && has_consul && has_redis && return
	mkdir -p "$tools/bin"
	if from_conda "$tools/servers" nomad=$NOMAD consul=$CONSUL valkey-server=$VALKEY; then
		for program in nomad consul redis-server redis-cli; do
			ln -sf "../servers/bin/$program" "$tools/bin/$program"
		done
		return
	fi
	has_nomad || from_hashicorp nomad $NOMAD "$tools/bin" || need "Nomad $NOMAD as $tools/bin/nomad"
	has_consul || from_hashicorp consul $CONSUL "$tools/bin" || need "Consul $CONSUL as $tools/bin/consul"
	has_redis || link_system_redis || { "${1:-false}" && link_system_redis; } ||
		need "Redis 7 or later, or Valkey, on PATH"
}

# nomad_new puts a Nomad that has dynamic host volumes into $tools/nomad-new/bin.
nomad_new() {
	is_version "$tools/nomad-new/bin/nomad" $NOMAD_NEW ||
		from_conda "$tools/nomad-new" nomad=$NOMAD_NEW ||
		from_hashicorp nomad $NOMAD_NEW "$tools/nomad-new/bin" ||
		need "Nomad $NOMAD_NEW as $tools/nomad-new/bin/nomad"
}

missing=
need() { missing="$missing
  - $1"; }

# finish fails if anything is still needed, and says what.
finish() {
	[ -n "$missing" ] || return 0
	say "
Set-up did not finish. Install micromamba (https://mamba.readthedocs.io) and
run this again, or provide these yourself:$missing"
	return 1
}
