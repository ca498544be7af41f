-- Puts a request that is asleep on the list, behind any that it depends on and that are asleep too.
-- One that is on its way to sleep goes on the list when its jobs have stopped.
--
-- Arguments: id, reason; if_state, the state that it must be in.
-- Reply: 1, also if it is awake.
-- Refusals: not_found if there is no such request; stale if it is in another state; ended;
--   limit if it may not wait.
-- Needs: waiting, members, lanes, seen

-- Any beyond so many are woken by the stages that need them.
local dependencies_left = 32

local function wake_request(r, reason)
  local is_asleep = r.state == 'asleep'
  -- Whoever waits for a wake that has failed must get to see that it has.
  if not is_asleep and (r.outcome ~= 'asleep' or r.failure) then return end
  local dependencies = call('HVALS', key.dependencies(r.id))
  table.sort(dependencies)
  for _, id in ipairs(dependencies) do
    dependencies_left = dependencies_left - 1
    local other = dependencies_left >= 0 and load_request(id)
    if other then wake_request(other, 'woken with request ' .. r.id .. ', which depends on it') end
  end
  -- Its approvals stand, so none is asked for before admission.
  save(r, { reason = reason, approved = '1', attempts = false, failure = false, sleep_ends = false, outcome = not is_asleep and 'waiting' })
  call('ZREM', key.timers, 'asleep:' .. r.id)
  if is_asleep then start_waiting(r, nil, { reason = 'woken', detail = reason }) end
end

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
local unseen = check_seen(r)
if unseen then return refuse('stale', unseen) end
if is_ending(r) then return refuse('ended', 'the request is ' .. r.state .. ' and cannot be woken') end
local full = r.state == 'asleep' and check_waiting(r)
if full then return refuse('limit', full) end
wake_request(r, arg.reason)
return 1
