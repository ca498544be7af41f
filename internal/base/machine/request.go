package machine

// RequestState is where a request is in its life.
type RequestState string

// The states of a request. They are untyped so that package queue can give them as text.
const (
	Waiting   = "waiting"   // on the list
	Starting  = "starting"  // admitted, and its stages are being applied
	Pending   = "pending"   // paused while starting
	Claimed   = "claimed"   // every stage has been healthy
	Stopping  = "stopping"  // its environment is being removed, or put to sleep
	Asleep    = "asleep"    // its environment is kept, and nothing of it runs
	Released  = "released"  // ended on request, or by its lease
	Completed = "completed" // ended because its batches succeeded
	Failed    = "failed"    // ended with a failure
)

// RequestEvent is something that happens to a request.
type RequestEvent string

// The events of a request. A worker names Pause, Resume, Claim and Stop; the
// queue's scripts make the other moves, and check every one against the table.
const (
	Admit     RequestEvent = "admit"
	Pause     RequestEvent = "pause"
	Resume    RequestEvent = "resume"
	Claim     RequestEvent = "claim"
	Stop      RequestEvent = "stop"
	Release   RequestEvent = "release"
	Complete  RequestEvent = "complete"
	Fail      RequestEvent = "fail"
	StartOver RequestEvent = "start_over"
	Retry     RequestEvent = "retry"
	Sleep     RequestEvent = "sleep"
	Wake      RequestEvent = "wake"
)

// Request is the life of a request.
var Request = New([]Move[RequestState, RequestEvent]{
	{Admit, []RequestState{Waiting}, Starting},
	{Pause, []RequestState{Starting}, Pending},
	{Resume, []RequestState{Pending}, Starting},
	{Claim, []RequestState{Starting}, Claimed},
	{Stop, []RequestState{Waiting, Starting, Pending, Claimed, Asleep}, Stopping},
	{Release, []RequestState{Stopping}, Released},
	{Complete, []RequestState{Stopping}, Completed},
	{Fail, []RequestState{Stopping}, Failed},
	{StartOver, []RequestState{Stopping}, Waiting},
	{Retry, []RequestState{Failed}, Waiting},
	{Sleep, []RequestState{Stopping}, Asleep},
	{Wake, []RequestState{Asleep}, Waiting},
}...)
