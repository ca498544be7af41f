-- A request as clients see it: its record, and what follows from the list.
-- A script's reply that is called a view is one of these.
--
-- Needs: marks, turns, lanes
-- Gives: view_of

local holds = { not_before = 'not before its start time', backoff = 'pausing before it starts over' }

local function why_waiting(r)
  if r.hold == 'approval' or r.hold == 'members' then return r.reason or 'waiting for its turn' end
  if r.hold == 'after' then return r.awaited end
  return holds[r.hold] or find_barring_rule(r) or call('HGET', key.notes, shape_of(r))
    or call('HGET', key.notes, '') or 'waiting for its turn'
end

-- Beyond the positions that the admitter simulated, the list moves at a pace.
local function estimate(r, position)
  if r.hold == 'approval' or lasting_hold(r) or why_paused(r.template) then return nil end
  local known = call('HMGET', key.estimates, r.id, ':position', ':at', ':pace')
  local at = tonumber(known[1])
  if not at and known[4] and position > tonumber(known[2]) then at = known[3] + (position - known[2]) * known[4] end
  if at and r.hold then at = math.max(at, tonumber(call('ZSCORE', key.timers, 'ready:' .. r.id)) or 0) end
  return at and math.max(at - now, 0)
end

-- first_to_go is the request itself or, for an array, its first member on the list.
local function first_to_go(r)
  local at = r.hold == 'members' and string.find(call('GETRANGE', key.marks(r.id), 0, 4095), 'w', 1, true)
  if not at then return r end
  local id = member_id(r.id, at - 1)
  return load_fields({ id = id }, key.request(id), { 'owner', 'template', 'shape', 'approved', 'hold', 'reason', 'line', 'room' })
end

local function view_of(r)
  local fields = {}
  for name, value in pairs(r) do fields[name] = value end
  fields.first_row = nil
  if r.state == 'waiting' and not r.unstored then
    local first = first_to_go(r)
    fields.position = position_of(r)
    fields.reason = why_waiting(first)
    fields.eta = estimate(first, fields.position)
  end
  if r.environment or r.dormant then
    load_fields(fields, key.environment(r.environment or r.dormant), { 'status', 'outputs', 'revealed', 'sleeps' })
    local idle = call('ZSCORE', key.deadlines, 'idle:' .. r.id)
    fields.idle_ends = idle and now + idle - service_time() or nil
  end
  return flatten(fields)
end
