-- Stores a request and puts it on the list, or gives it a warm environment.
--
-- Arguments: the request's fields, stored as they are: id, owner, template, revision, pins,
--   shape, priority, and perhaps name, labels (JSON), asked_for (a tag or revision), ttl, max_wait, time_limit, not_before,
--   deadline (the end of its invitation), idempotency_key, digest, after (JSON), and for an array total, row_bytes and max_running.
--   ARGV[2] is its inputs, in place of those in the JSON. Two are not fields: groups (JSON), those
--   of the owner's token; and schedule, a write to the one that makes the request, as for write_schedule.lua.
-- Reply: {created (0 for a repeat), request (its view)}.
-- Refusals: conflict if the key was used with another digest; name_taken; limit if too many are
--   waiting, or the owner has stored too much; stale if an array's rows have been lost, or the
--   schedule has moved on.
-- Needs: storage, waiting, teams, lanes, start, view, arrays, after, schedules

local idempotency = arg.idempotency_key and arg.owner .. '\n' .. arg.idempotency_key
local earlier = load_request(idempotency and call('HGET', key.idempotency, idempotency) or arg.id)
if earlier then
  if earlier.digest ~= arg.digest then
    return refuse('conflict', 'the Idempotency-Key was used for request ' .. earlier.id .. ', with another body')
  end
  -- A write, so that a WAIT after this script covers the earlier one too.
  call('HSET', earlier.key, 'state', earlier.state)
  return { 'created', earlier.id == arg.id and 1 or 0, 'request', view_of(earlier) }
end

local schedule = arg.schedule
if schedule and schedule_version(schedule.id) ~= schedule.was then return refuse_stale_schedule() end

local namesake = arg.name and load_request(call('HGET', key.name(arg.name), arg.owner))
if namesake and not is_ending(namesake) then
  return refuse('name_taken', 'the name "' .. arg.name .. '" belongs to the live request ' .. namesake.id)
end

if arg.total and call('LLEN', key.rows(arg.id)) ~= arg.total then
  return refuse('stale', 'Redis lost part of the array while it was being stored; send it again')
end

local full = check_waiting(arg, arg.total)
if full then return refuse('limit', full) end
local bytes = 600 + #ARGV[2] + #(arg.labels or '') + 2 * #(arg.after or '') + (arg.row_bytes or 0)
full = check_storage(arg.owner, bytes)
if full then return refuse('limit', full) end

local r = { id = arg.id, key = key.request(arg.id) }
arg.id, arg.now, arg.created, arg.arrival = nil, nil, now, call('HINCRBY', key.meta, 'arrivals', 1)
arg.inputs, arg.awaits = ARGV[2], arg.after
remember_groups(arg.owner, arg.groups)
arg.schedule, arg.groups = nil, nil
save(r, arg)
if schedule then store_schedule(schedule, r.id) end
count_bytes(r, bytes)
call('ZADD', key.requests, r.arrival, r.id)
call('ZADD', key.of_owner(r.owner), r.arrival, r.id)
call('ZADD', key.of_template(r.template), r.arrival, r.id)
if r.name then call('HSET', key.name(r.name), r.owner, r.id) end
if idempotency then call('HSET', key.idempotency, idempotency, r.id) end
-- A replica of the first release would start these too soon, or never count a member out.
if r.total or r.after then call('HSET', key.meta, 'format', format) end
if r.total then open_array(r) end
local never = r.after and check_predecessors(r)
if lasting_hold(r) then save(r, { hold = lasting_hold(r) }) end
if r.not_before and tonumber(r.not_before) > now then hold_until(r, 'not_before', r.not_before) end

local _, best_score = first_in(key.shapes)
start_waiting(r)
if never then fail_follower(r, never) end
if r.total then advance_array(r) end
-- With teams, only the admitter knows whose turn it is, and with volumes whether their node has room.
if r.state == 'waiting' and not r.hold and not r.line and call('EXISTS', key.warm) == 1 and not find_barring_rule(r)
  and not has_volumes(r) and (not best_score or tonumber(r.score) < tonumber(best_score)) then
  take_warm(r)
end
return { 'created', 1, 'request', view_of(r.total and load_request(r.id) or r) }
