#!/bin/sh
# Runs every test under the race detector. Arguments go to `go test`.
#
# Packages that start Nomad run one at a time: side by side on a small machine
# they starve each other of processor time.
set -eu
. "$(dirname "$0")/goflags.sh"


light=
heavy=
for folder in $(go list -f '{{.Dir}}' ./... | sed "s|^$PWD|.|"); do
	if grep -qsE 'teststack\.(Shared|Start|Main|Run)\(' "$folder"/*_test.go; then
		heavy="$heavy $folder"
	else
		light="$light $folder"
	fi
done

# The race runtime otherwise idles for a second whenever a program exits.
export GORACE="atexit_sleep_ms=0 ${GORACE:-}"

status=0
# shellcheck disable=SC2086
go test -vet=off "$@" $light || status=1
# shellcheck disable=SC2086
go test -vet=off -p 1 -timeout 20m "$@" $heavy || status=1
exit $status
