-- Stores a worker's progress, with its events and any change of state.
--
-- Arguments: environment, token; version, as the worker read it; commit, which is the same when the
--   call is repeated. From a Progress: state, stage, reason, pending, jobs, retired, building,
--   running, finished, needs, warm, complete, idle, warn, max, sleeps, max_sleep, events, tasks, read, change. From its Stop:
--   outcome, failure (JSON), backoff, and back ("front" or "back" of the list). ARGV[2..5] are
--   JSON: the record, the status, the outputs and the sensitive outputs.
-- Reply: the environment's version.
-- Refusals: lease_lost; stale if the version is not the environment's; invalid if the request table
--   lacks the move, or the one from stopping to the outcome; limit if new needs would take its team over one.
-- Needs: when_full, events, start, stop, tasks, usage

local e = load_environment(arg.environment)
if not holds_lease(e, arg.token) then return refuse_lease_lost() end
if e.commit == arg.commit then return tonumber(call('HGET', e.key, 'committed')) end -- the reply was lost
if tonumber(e.version) ~= arg.version then return refuse('stale', 'the environment has changed') end
local r = load_request(e.request)
if r and arg.state ~= r.state then
  if not is_move(r.state, arg.state) then return refuse_move(r.state, arg.state) end
  if arg.state == 'stopping' and not is_move('stopping', arg.outcome) then return refuse_move('stopping', arg.outcome) end
end
-- A change that is being undone may always go back.
local exceeded = r and r.line and arg.needs and not arg.change and find_exceeded_limit(r.line, e.id, measure_needs(arg.needs, arg.finished))
if exceeded then return refuse('limit', exceeded) end

if r and r.state == 'stopping' and not arg.building then arg.finished = e.finished or '' end -- they stay so while they are removed
local is_resized, template = arg.needs or arg.finished ~= (e.finished or '') or not e.charged, e.template
local outputs_changed = e.outputs ~= ARGV[4] or call('HGET', e.key, 'revealed') ~= ARGV[5]
local lease_changed = e.idle ~= format_int(arg.idle) or e.warn ~= format_int(arg.warn) or e.max ~= format_int(arg.max)
local pending = arg.pending or false

if pending ~= (e.pending or false) then
  save(e, { pending = pending, pending_since = pending and service_time() })
  wake('list')
end
save(e, { commit = arg.commit, record = ARGV[2], status = ARGV[3], outputs = ARGV[4], revealed = ARGV[5],
  idle = arg.idle, warn = arg.warn, max = arg.max, complete = arg.complete and '1' or false,
  sleeps = arg.sleeps and '1' or false, max_sleep = arg.max_sleep or false, needs = arg.needs, finished = arg.finished })
for _, job in ipairs(arg.jobs or {}) do call('HSET', key.jobs, job, e.id) end
for _, job in ipairs(arg.retired or {}) do retire_job(job) end
save(e, { jobs = table.concat(arg.jobs or {}, ' ') })
if arg.read then call('LTRIM', key.inbox(e.id), arg.read, -1) end
if call(arg.building and 'SADD' or 'SREM', key.building, e.id) == 1 or arg.needs then wake('list') end

local function commit_member()
  if arg.warm and not e.stop then
    call('ZADD', key.pool(e.pool), 'NX', format_int(now), e.id)
    if call('SADD', key.warm, e.id) == 1 then wake('list') end
  else
    leave_pool(e)
  end
  if arg.state == 'stopping' then save(e, { stop = '1' }) end
end

local function commit_change(change)
  if change.state == 'applying' then
    save(r, { changing = r.queued, queued = false })
    return report_change(r, change.id, change.state)
  end
  if change.state == 'applied' then
    adopt_change(r, cjson.decode(r.changing))
    save(e, { template = r.template, pins = r.pins, inputs = r.inputs, shape = r.shape })
  else
    report_change(r, change.id, change.state, change.detail, change.failure)
  end
  if change.state ~= 'rolling_back' then save(r, { changing = false }) end
  close_tasks(r)
end

local function commit_request()
  for _, event in ipairs(arg.events or {}) do emit_event(r, event.type, event.data) end
  if r.state == 'claimed' and outputs_changed then
    emit_event(r, 'outputs', encode_object(nil, { outputs = e.outputs }))
    tell_dependants(r)
  end
  if r.state == 'claimed' and lease_changed then
    restart_idle_timers(r, e)
    set_expiry(r, e)
  end
  if arg.change then commit_change(arg.change) end
  ask_for_tasks(r, arg.tasks or {})

  if arg.state == 'stopping' and r.state ~= 'stopping' then
    -- A start that failed says nothing about the change that is queued behind it.
    if arg.outcome == 'failed' and r.queued and not r.claimed and not (r.dormant and cjson.decode(r.queued).replace) then
      arg.outcome, arg.back = 'waiting', 'place'
    end
    save(r, { back = arg.back, backoff = arg.backoff, attempts = arg.back and (r.attempts or 0) + 1 })
    stop_request(r, arg.outcome, arg.reason, arg.failure)
    if arg.back == 'front' then call('SADD', key.building, e.id) end -- it keeps its room to start over
    return
  end
  if r.state == 'stopping' then return save(r, { waits_for = arg.reason or false }) end
  save(r, { reason = arg.reason or false, stage = arg.stage or false })
  if arg.state == r.state then return end
  if arg.state == 'claimed' then return mark_claimed(r, e) end
  move_request(r, arg.state, { stage = arg.stage, reason = arg.pending, detail = arg.reason })
  wake('list')
end

log_change('environments', e.id)
if r then commit_request() else commit_member() end
if r and (is_resized or e.template ~= template) then
  charge_environment(r, e)
  if r.line then wake('list') end
end
if r and r.state == 'starting' and call(arg.running and 'SADD' or 'SREM', key.running, r.id) == 1 and arg.running then
  save(e, { ran = e.ran or now })
  wake('list')
end
local version = call('HGET', e.key, 'version')
save(e, { committed = version })
return tonumber(version)
