-- Gives a waiting request room that others hold. Each of those victims is warned, and is stopped when
-- its grace is over, unless the request has left the list by then. With no room, it calls all that off.
--
-- Arguments: token; id, pins, and inputs or changes of the request as it was read; room (JSON), which
--   is kept for it; victims, each with its environment, request and pins as they were read, its grace,
--   the reason, and warned if it is another's victim already, and passes to this request should that spare it.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's; stale if the request or a victim has changed.
-- Needs: events, lanes

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
local r = load_request(arg.id)
if not is_as_read(r, arg) then return refuse('stale', 'the request has changed') end
if not arg.room then
  refile(r, { room = false })
  reprieve_victims(r)
  return 1
end

local ids = { r.victims }
for _, victim in ipairs(arg.victims or {}) do
  local v = { id = victim.request, key = key.request(victim.request) }
  load_fields(v, v.key, { 'environment', 'pins', 'state', 'displaced_for', 'epoch', 'owner', 'template', 'revision', 'labels',
    'events', 'last', 'marks', 'trim', 'bytes' })
  if v.environment ~= victim.environment or v.pins ~= victim.pins or v.state == 'stopping'
    or not v.displaced_for ~= not victim.warned or not victim.warned and call('SISMEMBER', key.shared, v.id) == 1 then
    return refuse('stale', 'request ' .. v.id .. ' has changed')
  end
  victim.record, ids[#ids + 1] = v, v.id
end

call('HSET', key.meta, 'format', format) -- a replica of the first release would not find the request in its lane
refile(r, { room = arg.room, victims = table.concat(ids, ' ') })

local function warn(v, victim, preemption)
  save(v, { displaced_for = r.id, displaced_at = now + victim.grace, preemption = preemption, heir = false })
  emit_event(v, 'warning', encode_object({ reason = 'preempted', remaining_ms = victim.grace,
    detail = 'will be preempted in ' .. victim.grace / 1000 .. 's by request ' .. r.id .. ' of ' .. r.owner .. ': ' .. victim.reason }))
  call('ZADD', key.timers, v.displaced_at, 'displace:' .. v.id)
  log_change('environments', v.environment)
end

for _, victim in ipairs(arg.victims or {}) do
  local preemption = encode_object({ by = r.id, owner = r.owner, reason = victim.reason })
  if victim.warned then save(victim.record, { heir = preemption }) else warn(victim.record, victim, preemption) end
end
wake('timers')
return 1
