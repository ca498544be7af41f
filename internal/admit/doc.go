// Package admit decides which waiting request starts next. Package queue keeps the
// order and checks the limits a last time; this package and those below it know about room.
//
// Three packages are pure. Package capacity owns who has what of the cluster, cycle
// decides on a snapshot of that and of the list, and forecast plays cycles forward.
//
// This one feeds them and acts. Every replica has a census, which keeps its model of the
// capacity up to date when someone asks. The leader, which is one replica at a time, also keeps
// a copy of the list (waitlist.go), makes the snapshots (view.go) and carries the decisions
// out (leader.go). Sizes, pools and estimates are worked out beside it, so that none delays a cycle.
package admit
