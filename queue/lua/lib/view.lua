-- A request as clients see it: its record, and what follows from the list.

local holds = { not_before = 'not before its start time', backoff = 'pausing before it starts over' }

local function why_waiting(r)
  if r.hold == 'approval' then return r.reason end
  return holds[r.hold] or barred(r) or call('HGET', key.notes, shape_of(r))
    or call('HGET', key.notes, '') or 'waiting for its turn'
end

-- Beyond the positions that the admitter simulated, the list moves at a pace.
local function estimate(r, position)
  if r.hold == 'approval' or paused(r.template) then return nil end
  local known = call('HMGET', key.estimates, r.id, ':position', ':at', ':pace')
  local at = tonumber(known[1])
  if not at and known[4] and position > tonumber(known[2]) then at = known[3] + (position - known[2]) * known[4] end
  if at and r.hold then at = math.max(at, tonumber(call('ZSCORE', key.timers, 'ready:' .. r.id)) or 0) end
  return at and math.max(at - now, 0)
end

local function view(r)
  local fields = {}
  for name, value in pairs(r) do fields[name] = value end
  if r.state == 'waiting' then
    fields.position = call('ZRANK', key.waiting, place(r)) + 1
    fields.reason = why_waiting(r)
    fields.eta = estimate(r, fields.position)
  elseif r.environment then
    local e = call('HMGET', key.environment(r.environment), 'status', 'outputs', 'revealed')
    fields.status, fields.outputs, fields.revealed = e[1] or nil, e[2] or nil, e[3] or nil
    local idle = call('ZSCORE', key.deadlines, 'idle:' .. r.id)
    fields.idle_ends = idle and now + idle - service_time() or nil
  end
  return flatten(fields)
end
