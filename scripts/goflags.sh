# shellcheck shell=sh
# Sourced by whatever checks the code. The linter, vet and the tests then share one
# build, with the race detector. Usher's own packages are not optimised in it:
# each instantiates its imports' generics, and compiles several times faster so.
case ${GOFLAGS:-} in
*-race*) ;;
*) export GOFLAGS="${GOFLAGS:-} -race -gcflags=all=-dwarf=false '-gcflags=github.com/usherq/usher/...=-N -l -dwarf=false' -ldflags=-w" ;;
esac
