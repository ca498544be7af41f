-- Every key of the waiting list. KEYS[1] is the installation's prefix, whose
-- hash tag puts them all in one slot of a cluster.
--
-- Gives: key

local prefix = KEYS[1]

local key = {
  meta = prefix .. 'meta', -- hash: format version, arrival counter, service clock, whether a replica has run, Redis's free memory,
  -- the teams' version
  settings = prefix .. 'settings', -- hash: NAME or NAME:SUBJECT
  counts = prefix .. 'counts', -- hash: SETTING:SUBJECT, for each limit
  stored = prefix .. 'stored', -- hash: owner to the bytes that its requests take
  events = prefix .. 'events', -- stream, shared by all requests
  wake = prefix .. 'wake', -- channel of hints
  requests = prefix .. 'requests', -- IDs by arrival
  idempotency = prefix .. 'idempotency', -- hash: owner and key to ID
  waiting = prefix .. 'waiting', -- places by score: the list itself
  shapes = prefix .. 'shapes', -- shapes by the score of their best head
  shares = prefix .. 'shares', -- hash: virtual time for each priority and owner
  parked_owners = prefix .. 'parked', -- set
  notes = prefix .. 'notes', -- hash: shape to the reason that it waits
  memos = prefix .. 'memos', -- hash: shape to what the admitter remembers of it
  estimates = prefix .. 'estimates', -- hash: ID to start time
  observed = prefix .. 'observed', -- hash: PHASE:TEMPLATE to a moving mean in ms; ends:TEMPLATE to how many ended that had an idle limit
  timers = prefix .. 'timers', -- KIND:SUBJECT by time
  deadlines = prefix .. 'deadlines', -- the same, on the clock that outages stop
  environments = prefix .. 'environments', -- set
  building = prefix .. 'building', -- set: environments that may need more room
  running = prefix .. 'running', -- set: requests that are starting, and whose batch runs
  leases = prefix .. 'leases', -- environments by the end of their worker's lease
  holders = prefix .. 'holders', -- replicas by when they count as dead, which ends their long leases
  warm = prefix .. 'warm', -- set: environments ready in any pool
  taken = prefix .. 'taken', -- hash: pool to how many members it has given out
  jobs = prefix .. 'jobs', -- hash: Nomad job to environment
  retired = prefix .. 'retired', -- Nomad jobs that must not run, by time
  open_tasks = prefix .. 'open-tasks', -- REQUEST:TASK by time
  arrays = prefix .. 'arrays', -- hash: owner:NAME or template:NAME to how many arrays it has
  schedules = prefix .. 'schedules', -- IDs, in order of text
  schedules_due = prefix .. 'schedules-due', -- IDs by when to look at them
  rollouts = prefix .. 'rollouts', -- IDs by when they began
  rollouts_due = prefix .. 'rollouts-due', -- IDs by when to look at them
  rolling = prefix .. 'rolling', -- hash: template to the rollout that is moving its requests
  shared = prefix .. 'shared', -- set: requests that others depend on
  teams = prefix .. 'teams', -- string: JSON, by name
  team_index = prefix .. 'team-index', -- hash: see teams.lua
  groups = prefix .. 'groups', -- hash: owner to the groups of its last token, as JSON
  lines = prefix .. 'lines', -- hash: line to how many wait in it
  paces = prefix .. 'paces', -- hash: line to "START STEP"
  report = prefix .. 'report', -- hash: the admitter's history of the teams, and the demand for room
  charges = prefix .. 'charges', -- hash: environment to what it is charged, as JSON
}

function key.request(id) return prefix .. 'r:' .. id end -- hash
function key.of_owner(owner) return prefix .. 'owner:' .. owner end -- IDs by arrival
function key.of_template(name) return prefix .. 'template-requests:' .. name end -- IDs by arrival
function key.in_state(state) return prefix .. 'state:' .. state end -- IDs by arrival
function key.incoming(name) return prefix .. 'incoming:' .. name end -- set: requests that may be changing to a template
function key.name(name) return prefix .. 'name:' .. name end -- hash: owner to ID
function key.lane(shape, owner) return prefix .. 'lane:' .. shape .. ':' .. owner end -- places by score
function key.heads(shape) return prefix .. 'heads:' .. shape end -- each lane's first place
function key.parked(owner) return prefix .. 'parked:' .. owner end -- shapes by score
function key.tasks(id) return prefix .. 'tasks:' .. id end -- hash: task ID to JSON
function key.dependants(id) return prefix .. 'dependants:' .. id end -- set: REQUEST:STAGE
function key.sleepers(id) return prefix .. 'sleepers:' .. id end -- set: those of its dependants that are dormant
function key.dependencies(id) return prefix .. 'dependencies:' .. id end -- hash: stage to ID
function key.followers(id) return prefix .. 'followers:' .. id end -- IDs by arrival: those that come after it
function key.rows(id) return prefix .. 'rows:' .. id end -- list: an array's members
function key.marks(id) return prefix .. 'marks:' .. id end -- string: how each member stands
function key.environment(id) return prefix .. 'environment:' .. id end -- hash
function key.inbox(id) return prefix .. 'inbox:' .. id end -- list of messages
function key.pool(pool) return prefix .. 'pool:' .. pool end -- ready environments by age
function key.changed(kind) return prefix .. 'changed:' .. kind end -- stream: names of the latest shapes or environments to change
function key.held(holder) return prefix .. 'held:' .. holder end -- set: "ENVIRONMENT TOKEN" for each long lease
function key.plan(id) return prefix .. 'plan:' .. id end -- string that expires
function key.schedule(id) return prefix .. 'schedule:' .. id end -- hash
function key.rollout(id) return prefix .. 'rollout:' .. id end -- hash
function key.rollout_items(id) return prefix .. 'rollout-items:' .. id end -- hash: REQUEST and before:REQUEST to JSON
function key.rollout_places(id) return prefix .. 'rollout-places:' .. id end -- "STATE ORDER REQUEST", in order of text
function key.rollout_reports(id) return prefix .. 'rollout-reports:' .. id end -- list: how its changes ended
function key.line(line) return prefix .. 'line:' .. line end -- places by score
function key.team_holds(team) return prefix .. 'holds:' .. team end -- hash: POOL and RESOURCE to the amount charged
function key.usage(span, start) return prefix .. 'usage:' .. span .. ':' .. start end -- hash: see usage.lua
function key.role(role) return prefix .. 'role:' .. role end -- string: the holder's token
