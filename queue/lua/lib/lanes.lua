-- The order of the list, and the lanes that let admission skip what is blocked.
--
-- A score is a priority's band plus the owner's virtual start time. Band 0 is
-- the front: requests that restart, and before them those an operator moved.
local band = 2 ^ 45
local turn = 1000 -- the virtual time that one request of weight 1 takes

local function first(set)
  local head = call('ZRANGE', set, 0, 0, 'WITHSCORES')
  return head[1], head[2]
end

-- A request whose approvals are in must not wait behind those still asking.
local function shape_of(r) return r.approved and r.shape .. '!' or r.shape end

local function rank_shape(shape)
  local _, score = first(key.heads(shape))
  if score then return call('ZADD', key.shapes, score, shape) end
  call('ZREM', key.shapes, shape)
  call('HDEL', key.notes, shape)
  call('HDEL', key.memos, shape)
end

local function offer_head(shape, owner)
  local head, score = first(key.lane(shape, owner))
  if head then call('ZADD', key.heads(shape), score, head) end
  rank_shape(shape)
  wake('list')
end

local function join_lane(r)
  local shape = shape_of(r)
  local lane = key.lane(shape, r.owner)
  local old_head = first(lane)
  call('ZADD', lane, r.score, place(r))
  if first(lane) == old_head then return end
  if old_head then call('ZREM', key.heads(shape), old_head) end
  offer_head(shape, r.owner)
end

local function leave_lane(r)
  local shape = shape_of(r)
  call('ZREM', key.lane(shape, r.owner), place(r))
  if call('ZREM', key.heads(shape), place(r)) == 1 then offer_head(shape, r.owner) end
end

local unpark_batch = 256

-- unpark offers again the lanes of an owner who is under their limit.
local function unpark(owner)
  if at_limit('owner_live', owner) then return end
  local parked = call('ZPOPMIN', key.parked(owner), unpark_batch)
  for i = 1, #parked, 2 do offer_head(parked[i], owner) end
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

local function virtual_time(priority)
  local base = (101 - priority) * band
  local head = call('ZRANGEBYSCORE', key.waiting, int(base), '(' .. int(base + band), 'WITHSCORES', 'LIMIT', 0, 1)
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
  call('HSET', key.shares, field, (waiting + 1) .. ' ' .. int(next_start) .. ' ' .. weight)
  return score
end

local function leave_share(r)
  local field, waiting, next_start, weight = share_of(r)
  if waiting > 1 then return call('HSET', key.shares, field, (waiting - 1) .. ' ' .. int(next_start) .. ' ' .. weight) end
  call('HDEL', key.shares, field)
  call('HINCRBY', key.shares, 'weight' .. r.priority, -weight)
end

-- serve advances the clock by one admission's part of a round, so that a
-- stream of newcomers cannot stay ahead of an owner with a backlog.
local function serve(r)
  local weight = math.max(tonumber(call('HGET', key.shares, 'weight' .. r.priority)) or 1, 1)
  local _, clock = virtual_time(r.priority)
  call('HSET', key.shares, 'clock' .. r.priority, int(clock + math.max(math.floor(turn / weight), 1)))
end

-- enter puts a request on the list. One that is held has a position but no lane.
local function enter(r, score)
  save(r, { score = join_share(r, score) })
  call('ZADD', key.waiting, r.score, place(r))
  count('owner_waiting', r.owner, 1)
  count('template_waiting', r.template, 1)
  if not r.hold then join_lane(r) end
end

local function leave(r)
  if not r.hold then leave_lane(r) end
  call('ZREM', key.waiting, place(r))
  leave_share(r)
  count('owner_waiting', r.owner, -1)
  count('template_waiting', r.template, -1)
end

local function hold_until(r, hold, at)
  save(r, { hold = hold })
  call('ZADD', key.timers, int(at), 'ready:' .. r.id)
end

-- start_waiting begins a spell on the list, after any delay, which
-- does not count towards max_wait.
local function start_waiting(r, score, fields)
  local delay = r.hold and math.max((tonumber(call('ZSCORE', key.timers, 'ready:' .. r.id)) or now) - now, 0) or 0
  save(r, { since = service_time() + delay })
  if r.max_wait then call('ZADD', key.deadlines, int(r.since + r.max_wait), 'wait:' .. r.id) end
  enter(r, score)
  move(r, 'waiting', fields, { failure = r.failure })
end

local function stop_waiting(r)
  leave(r)
  save(r, { hold = false })
  call('ZREM', key.timers, 'ready:' .. r.id)
  call('ZREM', key.deadlines, 'wait:' .. r.id)
end

-- as_read says that a request still heads its lane as the admitter saw it.
local function as_read(r) return r and r.state == 'waiting' and not r.hold and r.pins == arg.pins and r.inputs == arg.inputs end
