--use when_full events lanes start stop tasks
-- Stores a worker's progress, with its events and any change of state.
-- arg: environment, token, version, commit, and the fields of a Progress.
-- ARGV[2..5]: the record, the status, the outputs, the sensitive outputs.
-- Returns the environment's version.
local e = environment(arg.environment)
if not holds_lease(e, arg.token) then return lease_lost() end
if e.commit == arg.commit then return tonumber(call('HGET', e.key, 'committed')) end -- the reply was lost
if tonumber(e.version) ~= arg.version then return refuse('stale', 'the environment has changed') end
local r = request(e.request)
local outputs_changed = e.outputs ~= ARGV[4] or call('HGET', e.key, 'revealed') ~= ARGV[5]
local lease_changed = e.idle ~= int(arg.idle) or e.warn ~= int(arg.warn) or e.max ~= int(arg.max)
local pending = arg.pending or false

if pending ~= (e.pending or false) then
  save(e, { pending = pending, pending_since = pending and service_time() })
  wake('list')
end
save(e, { commit = arg.commit, record = ARGV[2], status = ARGV[3], outputs = ARGV[4], revealed = ARGV[5],
  idle = arg.idle, warn = arg.warn, max = arg.max, complete = arg.complete and '1' or false,
  needs = arg.needs, finished = arg.finished })
for _, job in ipairs(arg.jobs or {}) do call('HSET', key.jobs, job, e.id) end
for _, job in ipairs(arg.retired or {}) do retire(job) end
save(e, { jobs = table.concat(arg.jobs or {}, ' ') })
if arg.read then call('LTRIM', key.inbox(e.id), arg.read, -1) end
if call(arg.building and 'SADD' or 'SREM', key.building, e.id) == 1 or arg.needs then wake('list') end

local function commit_member()
  if arg.warm and not e.stop then
    call('ZADD', key.pool(e.pool), 'NX', int(now), e.id)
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
    adopt(r, cjson.decode(r.changing))
    save(e, { template = r.template, pins = r.pins, inputs = r.inputs, shape = r.shape })
  else
    report_change(r, change.id, change.state, change.detail)
  end
  if change.state ~= 'rolling_back' then save(r, { changing = false }) end
  close_tasks(r)
end

local function commit_request()
  for _, event in ipairs(arg.events or {}) do emit(r, event.type, event.data) end
  if r.state == 'claimed' and outputs_changed then
    emit(r, 'outputs', object(nil, { outputs = e.outputs }))
    tell_dependants(r)
  end
  if r.state == 'claimed' and lease_changed then
    restart_idle_timers(r, e)
    set_expiry(r, e)
  end
  if arg.change then commit_change(arg.change) end
  ask(r, arg.tasks or {})

  if arg.state == 'stopping' and r.state ~= 'stopping' then
    -- A start that failed says nothing about the change that is queued behind it.
    if arg.outcome == 'failed' and r.queued and not r.claimed then arg.outcome, arg.back = 'waiting', 'place' end
    save(r, { back = arg.back, backoff = arg.backoff, attempts = arg.back and (r.attempts or 0) + 1 })
    stop(r, arg.outcome, arg.reason, arg.failure)
    if arg.back == 'front' then call('SADD', key.building, e.id) end -- it keeps its room to start over
    return
  end
  if r.state == 'stopping' then return save(r, { waits_for = arg.reason or false }) end
  save(r, { reason = arg.reason or false, stage = arg.stage or false })
  if arg.state == r.state then return end
  if arg.state == 'claimed' then return claim(r, e) end
  move(r, arg.state, { stage = arg.stage, reason = arg.pending, detail = arg.reason })
  wake('list')
end

if r then commit_request() else commit_member() end
local version = call('HGET', e.key, 'version')
save(e, { committed = version })
return tonumber(version)
