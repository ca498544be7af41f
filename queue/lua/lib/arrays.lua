-- The life of an array: it keeps a few members on the list, follows them, and ends when they all have.
--
-- Needs: storage, marks, members, events, lanes, stop
-- Gives: open_array, find_marked, advance_array, retry_members

local most_on_list = 32
-- What making or stopping a member counts as, in bytes read.
local member_cost = 30000

-- open_array takes over the rows that were stored ahead of it.
local function open_array(a)
  call('PERSIST', key.rows(a.id))
  call('SET', key.marks(a.id), string.rep('b', a.total))
  count_members(a, 'b', a.total)
  call('HINCRBY', key.arrays, 'owner:' .. a.owner, 1)
  call('HINCRBY', key.arrays, 'template:' .. a.template, 1)
end

local function read_counts(a)
  local counts = call('HMGET', a.key, 'members_behind', 'members_waiting', 'members_running', 'members_completed', 'members_failed')
  for i = 1, #counts do counts[i] = tonumber(counts[i]) or 0 end
  return { behind = counts[1], waiting = counts[2], running = counts[3], completed = counts[4], failed = counts[5] }
end

-- find_marked gives the index of the first member, from an index on, whose mark matches a pattern.
local function find_marked(a, pattern, from)
  while from < tonumber(a.total) do
    local length = from % 4096 == 0 and 4096 or math.min(64, 4096 - from % 4096) -- the next is mostly near
    local at = string.find(call('GETRANGE', key.marks(a.id), from, from + length - 1), pattern)
    if at then return from + at - 1 end
    from = from + length
  end
end

-- replace_marks gives all members of one mark another.
local function replace_marks(a, old, new)
  local marks, count = string.gsub(call('GET', key.marks(a.id)), old, new)
  call('SET', key.marks(a.id), marks)
  count_members(a, old, -count)
  count_members(a, new, count)
  count_read(#marks * 10)
end

-- list_member puts a member on the list, or says why its owner may not store it.
local function list_member(a, index)
  local id = member_id(a.id, index)
  local m = load_request(id)
  if m then
    clear_outcome(m)
    save(m, { priority = a.priority })
    return start_waiting(m, nil, { detail = 'retried' })
  end
  local fields = describe_member(a, index)
  local bytes = 600 + #fields.inputs + #(a.labels or '')
  local full = check_storage(a.owner, bytes)
  if full then return full end
  m = { id = id, key = key.request(id) }
  fields.created, fields.arrival = now, call('HINCRBY', key.meta, 'arrivals', 1)
  save(m, fields)
  count_bytes(m, bytes)
  start_waiting(m)
end

-- top_up lists more members. The field `next` is an index before which none is behind.
local function top_up(a, counts)
  local room = math.min(counts.behind, most_on_list - counts.waiting, (a.max_running or math.huge) - counts.waiting - counts.running)
  local index, full = tonumber(a.next) or 0, nil
  while room > 0 and not full do
    index = find_marked(a, 'b', index)
    full, room = list_member(a, index), room - 1
    count_read(member_cost)
    if room > 0 and has_read_enough() then
      nudge('array', a.id)
      break
    end
  end
  save(a, { next = index, reason = full or false })
  if full then call('ZADD', key.timers, format_int(now + 5000), 'array:' .. a.id) end
end

-- stop_members heads every member for its array's outcome. `stopped_to` says how far it has come.
local function stop_members(a, counts)
  if counts.behind > 0 then replace_marks(a, 'b', mark_of_state(a.outcome)) end
  local index = counts.waiting + counts.running > 0 and find_marked(a, '[wg]', tonumber(a.stopped_to) or 0)
  while index do
    local m = load_request(member_id(a.id, index))
    if not is_ending(m) then stop_request(m, a.outcome, a.reason, a.failure) end
    save(a, { stopped_to = index + 1 })
    count_read(member_cost)
    if has_read_enough() then return nudge('array', a.id) end
    index = find_marked(a, '[wg]', index + 1)
  end
end

local function conclude_array(a, counts)
  if counts.failed > 0 then
    local detail = counts.failed .. ' of ' .. a.total .. ' members failed'
    stop_request(a, 'failed', detail, encode_object({ class = 'permanent', reason = 'members_failed', detail = detail }))
  elseif counts.completed < tonumber(a.total) then
    stop_request(a, 'released', (a.total - counts.completed) .. ' of ' .. a.total .. ' members were released')
  else
    stop_request(a, 'completed', 'every member completed')
  end
end

-- advance_array does what follows from how an array's members stand. It is safe to call at any time.
local function advance_array(a)
  if has_ended(a) then return end
  if a.state == 'waiting' and a.admitted then
    stop_waiting(a)
    move_request(a, 'starting')
    call('SADD', key.running, a.id) -- only its members count against max_starting
  end
  local counts = read_counts(a)
  if a.state == 'stopping' then
    stop_members(a, counts)
    counts = read_counts(a)
  elseif not a.hold or a.hold == 'members' then
    top_up(a, counts)
  end
  if counts.behind + counts.waiting + counts.running > 0 then return end
  if a.state ~= 'stopping' then conclude_array(a, counts) end
  end_request(a, a.outcome)
end

-- retry_members puts one failed member, or with none given all, behind those on the list.
local function retry_members(a, m)
  if m then mark_member(m, 'b') else replace_marks(a, 'f', 'b') end
  save(a, { next = math.min(m and m.index or 0, a.next or 0), stopped_to = false })
end
