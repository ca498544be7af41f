#!/bin/sh
# Runs every test under the race detector. Arguments go to `go test`.
#
# Packages that start Nomad run one at a time: side by side on a small machine
# they starve each other of processor time. Apart from e2e they mostly wait, so the
# other packages run beside them.
set -eu
. "$(dirname "$0")/goflags.sh"


light=
heavy=
for folder in $(go list -f '{{.Dir}}' ./... | sed "s|^$PWD|.|"); do
	if [ "$folder" = ./e2e ]; then
		continue
	elif grep -qsE 'teststack\.(Shared|Start|Main|Run)\(' "$folder"/*_test.go; then
		heavy="$heavy $folder"
	else
		light="$light $folder"
	fi
done

# The race runtime otherwise idles for a second whenever a program exits.
export GORACE="atexit_sleep_ms=0 ${GORACE:-}"

status=0
# shellcheck disable=SC2086
go test -vet=off "$@" $light &
# shellcheck disable=SC2086
go test -vet=off -p 1 "$@" $heavy || status=1
wait $! || status=1
go test -vet=off -timeout 20m "$@" ./e2e || status=1
exit $status
