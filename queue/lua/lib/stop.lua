-- From the decision to stop a request to its end.

local function close_tasks(r)
  for _, task in ipairs(call('HKEYS', key.tasks(r.id))) do
    call('ZREM', key.open_tasks, r.id .. ':' .. task)
    call('ZREM', key.timers, 'task:' .. r.id .. ':' .. task)
  end
end

-- void_tasks forgets decisions that were made about something else.
local function void_tasks(r)
  close_tasks(r)
  call('DEL', key.tasks(r.id))
  save(r, { approved = false, hold = r.hold ~= 'approval' and r.hold or false })
end

local function drop_dependency(r, stage)
  local on = call('HGET', key.dependencies(r.id), stage)
  if not on then return end
  call('HDEL', key.dependencies(r.id), stage)
  call('SREM', key.dependants(on), r.id .. ':' .. stage)
  if call('EXISTS', key.dependants(on)) == 0 then call('SREM', key.shared, on) end
end

local function report_change(r, id, state, detail)
  local change = object({ id = id, state = state, detail = detail })
  if state ~= 'queued' and state ~= 'superseded' then save(r, { change = change }) end
  emit(r, 'change', object(nil, { change = change }))
end

-- adopt makes a change's template and inputs the request's own.
local function adopt(r, change)
  call('ZREM', key.of_template(r.template), r.id)
  call('ZADD', key.of_template(change.template), r.arrival, r.id)
  if r.environment then
    count('template_live', r.template, -1)
    count('template_live', change.template, 1)
  end
  save(r, { template = change.template, revision = change.revision, pins = change.pins,
    inputs = change.inputs, shape = change.shape })
  report_change(r, change.id, 'applied')
end

local function end_request(r, outcome)
  close_tasks(r)
  for _, field in ipairs({ 'changing', 'queued' }) do
    if r[field] then report_change(r, cjson.decode(r[field]).id, 'failed', 'the request ended') end
  end
  save(r, { ended = now, outcome = false, changing = false, queued = false })
  call('ZADD', key.timers, int(now + setting('keep_ended')), 'forget:' .. r.id)
  move(r, outcome, { detail = r.reason }, { failure = r.failure })
end

-- stop heads a request for an outcome: released, completed, failed or waiting.
-- One that has an environment gets there when its worker has removed that.
local function stop(r, outcome, reason, failure)
  local was_waiting = r.state == 'waiting'
  if was_waiting then stop_waiting(r) end
  call('ZREM', key.deadlines, 'idle:' .. r.id, 'idle-warning:' .. r.id)
  call('ZREM', key.timers, 'expire:' .. r.id, 'expire-warning:' .. r.id)
  if outcome ~= 'waiting' and r.state ~= 'stopping' then close_tasks(r) end
  save(r, { outcome = outcome, reason = reason or false, failure = failure or false, stage = false, stopped = now })
  if r.state ~= 'stopping' then move(r, 'stopping', { detail = reason }) end
  tell_dependants(r)
  if was_waiting then return end_request(r, outcome) end
  call('SREM', key.building, r.environment)
  overrule(r.environment)
  wake('list')
end

local function retire(job)
  call('HDEL', key.jobs, job)
  call('ZADD', key.retired, 'NX', int(now), job)
end
