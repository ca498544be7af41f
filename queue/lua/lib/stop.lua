-- From the decision to stop a request to its end.
--
-- Needs: marks, events, lanes, dormant, rollout_reports
-- Gives: close_tasks, discard_tasks, drop_dependency, report_change, adopt_change, end_request,
--   stop_request, displace_request, clear_outcome, retire_job

-- close_tasks ends the wait for a request's tasks, and keeps what was decided.
local function close_tasks(r)
  for _, task in ipairs(call('HKEYS', key.tasks(r.id))) do
    call('ZREM', key.open_tasks, r.id .. ':' .. task)
    call('ZREM', key.timers, 'task:' .. r.id .. ':' .. task)
  end
end

-- discard_tasks forgets decisions that were made about something else. After a change, the same
-- questions are asked on another occasion, and so under other IDs.
local function discard_tasks(r, change)
  close_tasks(r)
  if change then save(r, { occasion = change.id }) end
  call('DEL', key.tasks(r.id))
  save(r, { approved = r.dormant and '1' or false, hold = r.hold ~= 'approval' and r.hold or false })
end

local function drop_dependency(r, stage)
  local on = call('HGET', key.dependencies(r.id), stage)
  if not on then return end
  call('HDEL', key.dependencies(r.id), stage)
  call('SREM', key.dependants(on), r.id .. ':' .. stage)
  call('SREM', key.sleepers(on), r.id .. ':' .. stage)
  if call('EXISTS', key.dependants(on)) == 1 then return end
  call('SREM', key.shared, on)
  local environment = call('HGET', key.request(on), 'environment')
  if environment then log_change('environments', environment) end -- it may be preempted again
end

local function report_change(r, id, state, detail, failure)
  local change = encode_object({ id = id, state = state, detail = detail, failure = failure })
  if state ~= 'queued' and state ~= 'superseded' then save(r, { change = change }) end
  emit_event(r, 'change', encode_object(nil, { change = change }))
  if r.rollout_change == id and state ~= 'queued' and state ~= 'applying' and state ~= 'rolling_back' then tell_rollout(r, change) end
end

-- adopt_change makes a change's template and inputs the request's own.
local function adopt_change(r, change)
  call('ZREM', key.of_template(r.template), r.id)
  call('ZADD', key.of_template(change.template), r.arrival, r.id)
  if r.environment then
    add_to_count('template_live', r.template, -1)
    add_to_count('template_live', change.template, 1)
  end
  if change.template ~= r.template or change.revision ~= tonumber(r.revision) then save(r, { asked_for = change.revision }) end
  save(r, { template = change.template, revision = change.revision, pins = change.pins,
    inputs = change.inputs, shape = change.shape })
  report_change(r, change.id, 'applied')
end

local function end_request(r, outcome)
  close_tasks(r)
  local last = r.change and cjson.decode(r.change) or {}
  for _, field in ipairs({ 'changing', 'queued' }) do
    local id = r[field] and cjson.decode(r[field]).id
    -- A change that was being rolled back keeps the failure that began it all.
    if id then report_change(r, id, 'failed', 'the request ended', id == last.id and last.failure or nil) end
  end
  save(r, { ended = now, outcome = false, changing = false, queued = false })
  if not r.parent then call('ZADD', key.timers, format_int(now + setting('keep_ended')), 'forget:' .. r.id) end
  if call('EXISTS', key.followers(r.id)) == 1 then nudge('followers', r.id) end
  move_request(r, outcome, { detail = r.reason }, { failure = r.failure })
end

-- give_up_sleep has a dormant environment removed after all. That takes no admission, so it counts against no limit.
local function give_up_sleep(r)
  if not r.environment then
    save(unshelve_environment(r), { uncounted = '1' })
    save(r, { environment = r.dormant })
  end
  save(r, { dormant = false, sleep_ends = false })
  call('ZREM', key.timers, 'asleep:' .. r.id)
end

-- stop_request heads a request for an outcome: released, completed, failed, waiting or asleep.
-- One that has an environment gets there when its worker has removed that, and an array when its
-- members have ended. A cause is the reason of its event.
local function stop_request(r, outcome, reason, failure, cause)
  if r.state == 'waiting' then stop_waiting(r) end
  if r.dormant and outcome == 'failed' then outcome = 'asleep' end -- a wake that fails loses nothing
  if outcome == 'asleep' then
    call('HSET', key.meta, 'format', format)
    save(r, { dormant = r.dormant or r.environment })
  elseif r.dormant and outcome ~= 'waiting' then
    give_up_sleep(r)
  end
  call('ZREM', key.deadlines, 'idle:' .. r.id, 'idle-warning:' .. r.id)
  call('ZREM', key.timers, 'displace:' .. r.id)
  if not r.dormant then call('ZREM', key.timers, 'expire:' .. r.id, 'expire-warning:' .. r.id) end
  if outcome ~= 'waiting' and r.state ~= 'stopping' then close_tasks(r) end
  save(r, { outcome = outcome, reason = reason or false, failure = failure or false, stage = false, stopped = now })
  if r.state ~= 'stopping' then move_request(r, 'stopping', { reason = cause, detail = reason }) end
  tell_dependants(r)
  if r.total then return nudge('array', r.id) end
  if not r.environment and r.dormant then return fall_asleep(r) end
  if not r.environment then return end_request(r, outcome) end
  call('SREM', key.building, r.environment)
  log_change('environments', r.environment)
  overrule_worker(r.environment)
  wake('list')
end

-- displace_request sends a victim whose grace is over back to its old place, at no cost to its budget, or to
-- sleep if it can. It starts again as its change would have left it, unless that was being undone.
local function displace_request(r)
  local charge = call('HGET', key.charges, r.environment)
  if charge and not next(cjson.decode(charge).amounts) then return end -- its batches have finished meanwhile
  local preemption, change = cjson.decode(r.preemption), r.changing and cjson.decode(r.changing)
  if change and not r.queued and cjson.decode(r.change).state == 'applying' then
    save(r, { queued = r.changing })
  elseif change then
    report_change(r, change.id, 'failed', 'the request was preempted')
  end
  save(r, { changing = false })
  local e, reason = load_environment(r.environment), 'preempted by request ' .. preemption.by .. ' of ' .. preemption.owner
  reason = reason .. ': ' .. preemption.reason
  if r.claimed and (e.sleeps or e.slept) and not r.parent then return stop_request(r, 'asleep', reason, nil, 'preempted') end
  save(r, { back = 'place' })
  if not r.dormant then save(r, { claimed = false, life_from = false, expires = false }) end
  stop_request(r, 'waiting', reason, nil, 'preempted')
end

-- clear_outcome makes a failed request ready to wait again, with a new budget.
local function clear_outcome(r)
  call('ZREM', key.timers, 'forget:' .. r.id)
  discard_tasks(r)
  save(r, { attempts = false, failure = false, reason = false, status = false, outputs = false, ended = false,
    claimed = false, life_from = false, expires = false })
end

-- retire_job records that a Nomad job must never run again.
local function retire_job(job)
  call('HDEL', key.jobs, job)
  call('ZADD', key.retired, 'NX', format_int(now), job)
end
