package failure

// Allocation is what Nomad reports of an allocation as a whole.
type Allocation struct {
	Group, Node string
	// DesiredStatus and ClientStatus are as Nomad spells them.
	DesiredStatus, ClientStatus string
	// Description is Nomad's own comment on the client status.
	Description string
	Tasks       []Task
}

// OfAllocation says what is wrong with an allocation now, if anything, and
// which task's logs would tell more.
func OfAllocation(a Allocation) (f *Failure, task string) {
	switch {
	case a.DesiredStatus == "evict":
		return New(Preempted, "group %q was preempted on node %s by a job of higher priority", a.Group, a.Node), ""
	case a.ClientStatus == "lost" || a.ClientStatus == "unknown":
		return New(NodeLost, "group %q was lost with node %s", a.Group, a.Node), ""
	case a.DesiredStatus != "run":
		return nil, ""
	}
	// Nomad kills the siblings of a task that failed, so that one is the cause.
	for _, gaveUp := range []bool{true, false} {
		for _, t := range a.Tasks {
			if f := ofTask(t); f != nil && t.Failed == gaveUp {
				return f, t.Name
			}
		}
	}
	if a.ClientStatus == "failed" {
		return New(DriverError, "group %q failed on node %s: %s", a.Group, a.Node, a.Description), ""
	}
	return nil, ""
}
