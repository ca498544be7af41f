package failure

// The reasons that Usher itself gives. A module may give others.
const (
	InvalidJob     = "invalid_job"      // Nomad refused the job
	InvalidConfig  = "invalid_config"   // a stage's expressions or settings do not work
	DriverError    = "driver_error"     // the task could not be started
	CrashLoop      = "crash_loop"       // the task exited though it should keep running
	BatchFailed    = "batch_failed"     // a batch task exited with a code other than 0
	ResultUnknown  = "result_unknown"   // Nomad forgot a batch before its end was seen
	PlaceTimeout   = "place_timeout"    // Nomad did not place the stage in time
	PullTimeout    = "pull_timeout"     // an image was still being pulled at the deadline
	HealthTimeout  = "health_timeout"   // the stage was not healthy in time
	StageTimeout   = "stage_timeout"    // a module was not done in time
	TimeLimit      = "time_limit"       // batch stages ran for longer than the request may
	WaitTimeout    = "wait_timeout"     // the request's max_wait ran out
	Rejected       = "rejected"         // an approval was refused or timed out
	JobStopped     = "job_stopped"      // someone stopped the job in Nomad
	Unhealthy      = "unhealthy"        // a claimed environment stopped being healthy
	BudgetSpent    = "budget_spent"     // no attempts or repairs are left
	NoRoom         = "no_room"          // matching nodes are full
	NoMatchingNode = "no_matching_node" // no node can run the stage
	ModuleAway     = "module_away"      // a module does not answer
	ImagePull      = "image_pull"       // an image pull failed in a way that may pass
	NodeLost       = "node_lost"        // the allocation was lost with its node
	Preempted      = "preempted"        // a job of higher priority took the room
)

func classOf(reason string) Class {
	switch reason {
	case NoRoom, NoMatchingNode, ModuleAway:
		return Pending
	case ImagePull, NodeLost, Preempted:
		return Restart
	default:
		return Permanent
	}
}
