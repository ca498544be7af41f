-- The order of the list, and the lanes that let admission skip what is blocked. A
-- lane is one owner's waiting requests of one shape, and its head is the first.
--
-- A score is a priority's band plus the owner's virtual start time. Band 0 is
-- the front: requests that restart, and before them those an operator moved.
local turn = 1000 -- the virtual time that one request of weight 1 takes
--
-- Needs: marks, events, teams, turns
-- Gives: first_in, shape_of, rank_shape, join_lane, leave_lane, unpark, advance_virtual_time,
--   enter_list, leave_list, hold_until, lasting_hold, end_hold, start_waiting, stop_waiting, is_as_read,
--   refile, reprieve_victims, has_volumes

-- first_in gives a sorted set's first member and its score.
local function first_in(set)
  local head = call('ZRANGE', set, 0, 0, 'WITHSCORES')
  return head[1], head[2]
end

-- has_volumes goes by the mark that package volumeref has for such a request's shape.
local function has_volumes(r) return string.sub(r.shape, 1, 1) == 'z' end

-- shape_of sets apart those that must not wait behind others of their size: a request whose approvals
-- are in, those of each line, one for which others are being preempted, and one with volumes.
-- keyOf in package admit does the same.
local function shape_of(r)
  local alone = r.room or has_volumes(r)
  return r.shape .. (r.approved and '!' or '') .. (r.line and '@' .. r.line or '') .. (alone and '^' .. r.id or '')
end

-- rank_shape orders a shape by its best head, or forgets a shape that has none.
local function rank_shape(shape)
  log_change('shapes', shape)
  local _, score = first_in(key.heads(shape))
  if score then return call('ZADD', key.shapes, score, shape) end
  call('ZREM', key.shapes, shape)
  call('HDEL', key.notes, shape)
  call('HDEL', key.memos, shape)
end

-- offer_head shows a lane's first request to the admitter.
local function offer_head(shape, owner)
  local head, score = first_in(key.lane(shape, owner))
  if head then call('ZADD', key.heads(shape), score, head) end
  rank_shape(shape)
  wake('list')
end

local function join_lane(r)
  local shape = shape_of(r)
  local lane = key.lane(shape, r.owner)
  local old_head = first_in(lane)
  call('ZADD', lane, r.score, place_of(r))
  if first_in(lane) == old_head then return end
  if old_head then call('ZREM', key.heads(shape), old_head) end
  offer_head(shape, r.owner)
end

local function leave_lane(r)
  local shape = shape_of(r)
  call('ZREM', key.lane(shape, r.owner), place_of(r))
  if call('ZREM', key.heads(shape), place_of(r)) == 1 then offer_head(shape, r.owner) end
end

local unpark_batch = 128

-- The lanes of an owner at their limit are parked, out of the admitter's sight.
-- unpark offers them again once the owner is under it.
local function unpark(owner)
  if at_limit('owner_live', owner) then return end
  local parked = call('ZPOPMIN', key.parked(owner), unpark_batch)
  for i = 1, #parked, 2 do offer_head(parked[i], owner) end
  count_read(#parked * 2000)
  if call('EXISTS', key.parked(owner)) == 1 then
    call('ZADD', key.timers, now, 'unpark:' .. owner)
  else
    call('SREM', key.parked_owners, owner)
  end
end

-- Each priority has a virtual clock and the total weight of its waiting owners.
-- Each of those owners has "COUNT NEXT_START WEIGHT".
local function share_of(r)
  local field = r.priority .. ':' .. r.owner
  local waiting, next_start, weight = string.match(call('HGET', key.shares, field) or '', '(%S+) (%S+) (%S+)')
  return field, tonumber(waiting) or 0, tonumber(next_start) or 0, tonumber(weight) or 0
end

-- virtual_time gives the lowest score of a priority's band, and its virtual clock.
local function virtual_time(priority)
  local base = (101 - priority) * band
  local head = call('ZRANGEBYSCORE', key.waiting, format_int(base), '(' .. format_int(base + band), 'WITHSCORES', 'LIMIT', 0, 1)
  local clock = tonumber(call('HGET', key.shares, 'clock' .. priority)) or 0
  return base, math.max(clock, head[2] and head[2] - base or 0)
end

-- join_share counts a request in and gives it a score, unless it brings one.
local function join_share(r, score)
  local field, waiting, next_start, old_weight = share_of(r)
  local weight = setting('owner_weight', r.owner)
  if not score then
    local base, clock = virtual_time(r.priority)
    local start = math.max(clock, next_start)
    score, next_start = base + start, start + math.ceil(turn / weight)
  end
  if weight ~= old_weight then call('HINCRBY', key.shares, 'weight' .. r.priority, weight - old_weight) end
  call('HSET', key.shares, field, (waiting + 1) .. ' ' .. format_int(next_start) .. ' ' .. weight)
  return score
end

local function leave_share(r)
  local field, waiting, next_start, weight = share_of(r)
  if waiting > 1 then return call('HSET', key.shares, field, (waiting - 1) .. ' ' .. format_int(next_start) .. ' ' .. weight) end
  call('HDEL', key.shares, field)
  call('HINCRBY', key.shares, 'weight' .. r.priority, -weight)
end

-- advance_virtual_time advances the clock by one admission's part of a round, so that a
-- stream of newcomers cannot stay ahead of an owner with a backlog.
local function advance_virtual_time(r)
  local weight = math.max(tonumber(call('HGET', key.shares, 'weight' .. r.priority)) or 1, 1)
  local _, clock = virtual_time(r.priority)
  call('HSET', key.shares, 'clock' .. r.priority, format_int(clock + math.max(math.floor(turn / weight), 1)))
end

-- enter_list puts a request on the list. One that is held has a position but no lane.
local function enter_list(r, score)
  save(r, { score = join_share(r, score), line = line_of(r.owner) })
  call('ZADD', key.waiting, r.score, place_of(r))
  join_line(r)
  add_to_count('owner_waiting', r.owner, 1)
  add_to_count('template_waiting', r.template, 1)
  if not r.hold then join_lane(r) end
end

local function leave_list(r)
  if not r.hold then leave_lane(r) end
  call('ZREM', key.waiting, place_of(r))
  leave_line(r)
  leave_share(r)
  add_to_count('owner_waiting', r.owner, -1)
  add_to_count('template_waiting', r.template, -1)
end

-- refile changes fields of a waiting request that say which lane and which line it is in.
local function refile(r, fields)
  if not r.hold then leave_lane(r) end
  leave_line(r)
  save(r, fields)
  join_line(r)
  if not r.hold then join_lane(r) end
end

-- reprieve_victims spares those that a request no longer needs gone, and whose grace is not over. One
-- that a second request counts on, its heir, becomes the victim of that.
local function reprieve_victims(r)
  for id in string.gmatch(r.victims or '', '%S+') do
    local v = call('ZSCORE', key.timers, 'displace:' .. id) and load_request(id)
    local heir = v and v.heir and cjson.decode(v.heir).by
    if heir == r.id then
      save(v, { heir = false })
    elseif heir and v.displaced_for == r.id then
      save(v, { displaced_for = heir, preemption = v.heir, heir = false })
      log_change('environments', v.environment)
    elseif v and v.displaced_for == r.id then
      call('ZREM', key.timers, 'displace:' .. id)
      save(v, { displaced_for = false, displaced_at = false, preemption = false })
      emit_event(v, 'notice', encode_object({ reason = 'reprieved', detail = 'will not be preempted after all: request '
        .. r.id .. ' no longer needs its room' }))
      log_change('environments', v.environment)
    end
  end
  save(r, { room = false, victims = false })
end

-- hold_until keeps a waiting request out of its lane until a time. The hold names the cause.
local function hold_until(r, hold, at)
  save(r, { hold = hold })
  call('ZADD', key.timers, format_int(at), 'ready:' .. r.id)
end

-- lasting_hold is the hold that no time ends. An array is never admitted: its members are.
local function lasting_hold(r) return r.awaits and 'after' or r.total and 'members' or false end

local function end_hold(r)
  save(r, { hold = lasting_hold(r) })
  if r.hold == 'members' then nudge('array', r.id) end
  if not r.hold then join_lane(r) end
end

-- start_waiting begins a spell on the list, after any delay, which
-- does not count towards max_wait.
local function start_waiting(r, score, fields)
  local delay = r.hold and math.max((tonumber(call('ZSCORE', key.timers, 'ready:' .. r.id)) or now) - now, 0) or 0
  save(r, { since = service_time() + delay })
  if r.max_wait then call('ZADD', key.deadlines, format_int(r.since + r.max_wait), 'wait:' .. r.id) end
  -- It shares the lease's timer, which every release knows how to fire. One that is set is no later.
  if r.deadline then call('ZADD', key.timers, 'NX', format_int(r.deadline), 'expire:' .. r.id) end
  enter_list(r, score)
  move_request(r, 'waiting', fields, { failure = r.failure })
end

local function stop_waiting(r)
  leave_list(r)
  save(r, { hold = false })
  if r.room then reprieve_victims(r) end
  call('ZREM', key.timers, 'ready:' .. r.id)
  call('ZREM', key.deadlines, 'wait:' .. r.id)
end

-- is_as_read reports whether a request still waits, with the pins and inputs that the admitter read.
-- If it did not read the inputs, the request must have had no change since.
local function is_as_read(r, read)
  return r and r.state == 'waiting' and not r.hold and r.pins == read.pins
    and (r.inputs == read.inputs or (tonumber(r.changes) or 0) == read.changes)
end
