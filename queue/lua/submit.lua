--use events lanes start view
-- Stores a request and puts it on the list, or gives it a warm environment.
-- arg: the fields of a submission. Returns {1 if it is new, its view}.
local idempotency = arg.idempotency_key and arg.owner .. '\n' .. arg.idempotency_key
local earlier = request(idempotency and call('HGET', key.idempotency, idempotency) or arg.id)
if earlier then
  if earlier.digest ~= arg.digest then
    return refuse('conflict', 'the Idempotency-Key was used for request ' .. earlier.id .. ', with another body')
  end
  -- A write, so that a WAIT after this script covers the earlier one too.
  call('HSET', earlier.key, 'state', earlier.state)
  return { earlier.id == arg.id and 1 or 0, view(earlier) }
end

local namesake = arg.name and request(call('HGET', key.name(arg.name), arg.owner))
if namesake and not ending(namesake) then
  return refuse('name_taken', 'the name "' .. arg.name .. '" belongs to the live request ' .. namesake.id)
end

local length = setting('max_waiting')
if length > 0 and call('ZCARD', key.waiting) >= length then
  return refuse('limit', 'the waiting list is full, at ' .. int(length) .. ' requests')
end
local full = at_limit('owner_waiting', arg.owner)
if full then return refuse('limit', 'owner "' .. arg.owner .. '" has ' .. full .. ' requests waiting') end
full = at_limit('template_waiting', arg.template)
if full then return refuse('limit', 'template "' .. arg.template .. '" has ' .. full .. ' requests waiting') end

local r = { id = arg.id, key = key.request(arg.id) }
arg.id, arg.created, arg.arrival = nil, now, call('HINCRBY', key.meta, 'arrivals', 1)
save(r, arg)
call('ZADD', key.requests, r.arrival, r.id)
call('ZADD', key.of_owner(r.owner), r.arrival, r.id)
call('ZADD', key.of_template(r.template), r.arrival, r.id)
if r.name then call('HSET', key.name(r.name), r.owner, r.id) end
if idempotency then call('HSET', key.idempotency, idempotency, r.id) end
if r.not_before and tonumber(r.not_before) > now then hold_until(r, 'not_before', r.not_before) end

local _, best_score = first(key.shapes)
start_waiting(r)
if not r.hold and call('EXISTS', key.warm) == 1 and not barred(r)
  and (not best_score or tonumber(r.score) < tonumber(best_score)) then
  take_warm(r)
end
return { 1, view(r) }
