// Package capacity is the one model of a cluster's room: its nodes, what allocations hold,
// and what has been promised. It places groups as Nomad would, and does no I/O.
//
// These words keep one meaning throughout:
//
//   - A footprint is all that an environment asks of the cluster, and a portion
//     is an amount of resources on one node.
//   - A room is the cluster's nodes with the portions that are taken of them,
//     and a tenant is an environment with its portions.
//   - Room is held by allocations that exist, promised to the stages that an
//     admitted environment has yet to start, or kept for a request that still waits.
//   - A member is an environment of a warm pool. It is spare if a waiting request
//     may have its room.
package capacity
