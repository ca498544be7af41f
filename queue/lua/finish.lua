-- Forgets an environment that its worker has removed, or shelves one that it has put to sleep, and takes
-- its request to the outcome that it was heading for.
--
-- Arguments: environment, token; keeps, if the worker has only put it to sleep.
-- Reply: 1, also if it is gone already.
-- Refusals: lease_lost; stale if it is not stopping, or is to be removed after all.
-- Needs: when_full, lanes, dormant, start, stop, usage

local e = load_environment(arg.environment)
if not e or e.shelved then return 1 end -- the reply was lost
if not holds_lease(e, arg.token) then return refuse_lease_lost() end
local r = load_request(e.request)
if (r and r.state ~= 'stopping') or (not r and not e.stop) then return refuse('stale', 'the environment is in use') end
if arg.keeps and not r.dormant then return refuse('stale', 'the environment is to be removed after all') end

for job in string.gmatch(e.jobs or '', '%S+') do retire_job(job) end
local status = call('HGET', e.key, 'status')
end_charge(e.id)
if not (r and r.dormant) then call('DEL', e.key, key.inbox(e.id)) end
call('SREM', key.environments, e.id)
call('SREM', key.building, e.id)
call('ZREM', key.leases, e.id)
log_change('environments', e.id)
wake('list')
if not r then return 1 end

if not e.uncounted then
  add_to_count('owner_live', r.owner, -1)
  add_to_count('template_live', r.template, -1)
  unpark(r.owner)
end
observe_duration('stop', r.template, now - r.stopped)
if r.claimed or r.outcome == 'completed' then
  if e.ran and not r.claimed then observe_duration('start', r.template, e.ran - r.admitted) end
  observe_duration('hold', r.template, r.stopped - (r.claimed or e.ran or r.admitted))
  if (tonumber(e.idle) or 0) > 0 then call('HINCRBY', key.observed, 'ends:' .. r.template, 1) end
end
if r.dormant then
  shelve_environment(r, e)
else
  for _, stage in ipairs(call('HKEYS', key.dependencies(r.id))) do drop_dependency(r, stage) end
end
local back, backoff = r.back, tonumber(r.backoff) or 0
save(r, { environment = false, back = false, backoff = false, stopped = false, waits_for = false, displaced_for = false, heir = false })
if r.displaced_at and tonumber(r.displaced_at) > now then save(r, { displaced_at = false, preemption = false }) end -- it left by itself

-- A change can wait for the claim of one that is being woken, unless that has failed or the change is a rollout's.
-- One that replaces stages must.
local queued = r.queued and cjson.decode(r.queued)
local awaits_claim = queued and r.dormant and (r.outcome == 'waiting' and not r.failure and queued.id ~= r.rollout_change or queued.replace)
if queued and not is_ending(r) and not awaits_claim then
  discard_tasks(r, queued)
  adopt_change(r, queued)
  save(r, { queued = false, attempts = false })
  backoff = 0
end

if r.outcome == 'asleep' then
  fall_asleep(r)
  return 1
elseif r.outcome ~= 'waiting' then
  save(r, { status = status, outputs = r.outcome == 'completed' and e.outputs })
  end_request(r, r.outcome)
  return 1
end
save(r, { outcome = false })
if backoff > 0 then hold_until(r, 'backoff', now + backoff) end
local scores = { front = r.arrival, place = r.score }
start_waiting(r, tonumber(scores[back]), { detail = r.reason })
return 1
