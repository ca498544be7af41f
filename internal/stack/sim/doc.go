// Package sim is a deterministic simulation of an installation: the real engine,
// admitter and Lua scripts on a real Redis, with a model of Nomad and Consul.
//
// One goroutine takes every step, in an order that a seed chooses, on a clock that
// only it advances. IDs come from the same seed, so a run replays exactly:
//
//	make sim SEEDS=1000
//	go test ./internal/stack/sim -run Seeds -sim.seed 417 -v
//
// All of it is test code. The model is in nomad_test.go and view_test.go, the steps
// in world_test.go and replica_test.go, and what must hold in invariants_test.go.
package sim
