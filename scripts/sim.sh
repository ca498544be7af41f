#!/bin/sh
# Runs seeds 1 to $1 of the simulation, shared out over the cores, and prints the
# share of the engine's statements that they covered.
set -eu
cd "$(dirname "$0")/.."
seeds=$1
parts=$(getconf _NPROCESSORS_ONLN)
out=$PWD/bin/sim
rm -rf "$out" && mkdir -p "$out"

# One goroutine takes every step, so the race detector would only make it ten times slower.
GOFLAGS='' go test -vet=off -c -o "$out/sim.test" -coverpkg ./internal/engine/... ./internal/stack/sim

from=1 running=
for part in $(seq "$parts"); do
	share=$(((seeds + parts - part) / parts))
	(cd internal/stack/sim && "$out/sim.test" -test.run '^Test(Schedule|Team|Rollout|Volume)?Seeds$' -test.timeout 0 -test.coverprofile "$out/$part.cover" \
		-sim.from $from -sim.seeds $share >"$out/$part.log" 2>&1) &
	from=$((from + share)) running="$running $!"
done
status=0
for process in $running; do wait "$process" || status=1; done
[ $status = 0 ] || { cat "$out"/*.log; exit 1; }

echo "$seeds passed, 0 failed"
awk '!/^mode:/ { size[$1] = $2; hits[$1] += $3 }
	END { for (block in size) { all += size[block]; if (hits[block]) covered += size[block] }
		printf "engine: %.1f%%\n", 100 * covered / all }' "$out"/*.cover
