// Package cycle is admission's policy. Decide takes a snapshot of the list and of the
// capacity, and returns whom to admit, whom to remove, and why the others wait. It does no I/O.
//
//   - A shape is all the waiting requests of one size. Within it they stand in
//     lanes, one for each owner, and a head is the first request of a lane.
//   - A request is passed when one behind it starts first. It is stuck when it
//     could not start however much room were freed.
package cycle
