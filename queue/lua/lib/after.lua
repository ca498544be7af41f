-- Requests that come after others. A follower's field `after` is a JSON list of {request, on},
-- and `awaits` has those that do not hold yet. Nothing is read again until one of them ends.
--
-- Needs: marks, events, lanes, stop
-- Gives: check_predecessors, fail_follower, wake_followers, leave_predecessors

-- find_outcome gives the state in which a request has ended, 'gone', or nil.
local function find_outcome(id)
  local parent, index = split_member_id(id)
  local state = parent and kind_of_mark(read_mark(parent, index)) or call('HGET', key.request(id), 'state')
  return not state and 'gone' or has_ended({ state = state }) and state or nil
end

local function name_request(id)
  local name = call('HGET', key.request(id), 'name')
  return name and '"' .. name .. '" (' .. id .. ')' or id
end

local verbs = { completed = 'complete', failed = 'fail', ended = 'end' }
local outcomes = { completed = 'has completed', failed = 'has failed', released = 'was released', gone = 'is no longer kept' }

-- check_predecessors notes what a request still awaits. If one can no longer hold, it writes nothing and says why.
local function check_predecessors(r)
  local open = {}
  for _, item in ipairs(cjson.decode(r.awaits)) do
    local outcome = find_outcome(item.request)
    count_read(3000)
    if not outcome then
      open[#open + 1] = item
    elseif outcome ~= item.on and item.on ~= 'ended' then
      return 'it waited for ' .. name_request(item.request) .. ' to ' .. verbs[item.on] .. ', and that ' .. outcomes[outcome]
    end
  end
  for _, item in ipairs(open) do
    call('ZADD', key.followers(item.request), r.arrival, r.id)
    -- Members that are behind end together with their array, and not one by one.
    local parent = split_member_id(item.request)
    if parent then call('ZADD', key.followers(parent), r.arrival, r.id) end
  end
  local first = open[1]
  save(r, { awaits = first and cjson.encode(open) or false, awaited = first and 'waiting for ' .. name_request(first.request)
    .. ' to ' .. verbs[first.on] .. (#open > 1 and ', and for ' .. (#open - 1) .. ' more' or '') or false })
end

local function fail_follower(r, detail)
  stop_request(r, 'failed', detail, encode_object({ class = 'permanent', reason = 'dependency_failed', detail = detail }))
end

local function recheck_follower(r)
  if not (r and r.state == 'waiting' and r.awaits) then return end
  local never = check_predecessors(r)
  if never then return fail_follower(r, never) end
  if r.awaits or r.hold ~= 'after' then return end
  save(r, { since = service_time() })
  end_hold(r)
end

-- wake_followers looks again at the followers of a request that has ended.
local function wake_followers(id)
  if not find_outcome(id) then return end -- it has been retried since
  for follower in function() return call('ZPOPMIN', key.followers(id))[1] end do
    recheck_follower(load_request(follower))
    count_read(20000)
    if has_read_enough() then return nudge('followers', id) end
  end
end

local function leave_predecessors(r)
  for _, item in ipairs(cjson.decode(r.after)) do
    call('ZREM', key.followers(item.request), r.id)
    call('ZREM', key.followers(split_member_id(item.request) or item.request), r.id)
    count_read(2000)
  end
end
