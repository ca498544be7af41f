-- Reads one page of requests. Waiting ones come in the order of the list, any others newest first.
--
-- Arguments: owner, template, revision, state, name and labels to match; pairs, each label as it is
--   stored, in order of name; since and until, the span in which they were made; limit;
--   after_score and after_member, from a cursor.
-- Reply: {total, exact (0 if the total is an upper bound), next (a cursor, or ""), scanned (how many
--   it looked at), searched (bytes of their labels), large (1 if it stopped for the size of the
--   views), requests (views)}.
-- Refusals: none.
-- Needs: turns, view

local wanted_pairs = arg.pairs or {}
-- One call looks at so many requests at most, and searches so many bytes of their labels.
local budget, label_budget = math.floor(500 / (1 + #wanted_pairs / 10)), 250000
local in_order = arg.state == 'waiting'

-- find_rank gives the first rank, from low up to high, at which is_past holds.
local function find_rank(low, high, is_past)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if is_past(middle) then high = middle else low = middle + 1 end
  end
  return low
end

local is_timed = arg.since or arg['until']
local since, until_time = arg.since or -math.huge, arg['until'] or math.huge

-- span_of gives the ranks of an index to read, the last one not included. Every index but the
-- list has its requests in the order in which they were made.
local function span_of(set)
  local size = call('ZCARD', set)
  if set == key.waiting or not is_timed then return 0, size end
  local function first_before(moment, from)
    return find_rank(from, size, function(rank)
      return tonumber(call('HGET', key.request(call('ZREVRANGE', set, rank, rank)[1]), 'created')) < moment
    end)
  end
  local low = first_before(until_time, 0)
  return low, first_before(since, low)
end

local state_index = in_order and key.waiting or arg.state and key.in_state(arg.state)
-- The members of arrays are only listed by state, so no other index may stand in for that one.
local function if_whole(set, subject) return arg.state and call('HEXISTS', key.arrays, subject) == 1 and state_index or set end

local indexes = { state_index }
if arg.owner then indexes[#indexes + 1] = if_whole(key.of_owner(arg.owner), 'owner:' .. arg.owner) end
if arg.template then indexes[#indexes + 1] = if_whole(key.of_template(arg.template), 'template:' .. arg.template) end
local index, low, high = key.requests, span_of(key.requests)
for _, candidate in ipairs(indexes) do
  local from, to = span_of(candidate)
  if to - from < high - low or index == key.requests then index, low, high = candidate, from, to end
end
local only_indexes = not (arg.name or arg.labels or arg.revision or in_order and is_timed)
local covered = #indexes <= 1 and only_indexes

local function read_index(from, to, ...)
  return from < to and call(index == key.waiting and 'ZRANGE' or 'ZREVRANGE', index, from, to - 1, ...) or {}
end
local function id_in(member) return index == key.waiting and id_at(member) or member end

local fields, values = { 'score', 'arrival', 'created', arg.labels and 'labels' or '' }, {}
for _, name in ipairs({ 'owner', 'template', 'revision', 'state', 'name' }) do
  if arg[name] then fields[#fields + 1], values[#values + 1] = name, arg[name] end
end
local scanned, label_bytes = 0, 0

-- entry gives a matching request's ID and its sort key.
local function entry(id)
  local r = call('HMGET', key.request(id), unpack(fields))
  local labels, at = r[4] or '', 1
  scanned, label_bytes = scanned + 1, label_bytes + #labels
  if is_timed and (tonumber(r[3]) < since or tonumber(r[3]) >= until_time) then return nil end
  for i = 1, #values do
    if r[i + 4] ~= values[i] then return nil end
  end
  for i = 1, #wanted_pairs do
    at = string.find(labels, wanted_pairs[i], at, true)
    if not at then return nil end
  end
  return { id = id, arrival = r[2], score = in_order and tonumber(r[1]) or -r[2] }
end

local function member_of(found) return found.member or place_of(found) end
local function before(a, b) return a.score < b.score or (a.score == b.score and member_of(a) < member_of(b)) end
local cursor = arg.after_score and { score = tonumber(arg.after_score), member = arg.after_member }

local function at_rank(rank)
  local found = read_index(rank, rank + 1, 'WITHSCORES')
  if in_order then return { score = tonumber(found[2]), member = found[1] } end
  return { id = found[1], arrival = found[2], score = -found[2] }
end

-- find_all gives every match in order, or nil if that takes too much reading.
local function find_all()
  local matches = {}
  for _, member in ipairs(read_index(low, high)) do
    matches[#matches + 1] = entry(id_in(member))
    if label_bytes > label_budget then return nil end
  end
  if in_order and index ~= key.waiting then table.sort(matches, before) end
  return matches
end

local views, total, exact, last = {}, high - low, covered, nil

-- add_view reports whether the page is then full.
local function add_view(id)
  views[#views + 1] = view_of(load_request(id))
  return #views == arg.limit or has_read_enough()
end

local matches = not covered and high - low <= budget and find_all()
if in_order and covered and takes_turns() then
  local turns = list_turns(arg.limit + 1, cursor and { turn = cursor.score, place = cursor.member })
  for i, turn in ipairs(turns) do
    if add_view(id_at(turn.place)) then
      last = i < #turns and { score = turn.turn, member = turn.place } or nil
      break
    end
  end
elseif matches then
  total, exact = #matches, true
  for i, match in ipairs(matches) do
    if (not cursor or before(cursor, match)) and add_view(match.id) then
      last = i < #matches and match or nil
      break
    end
  end
else
  if in_order then index, low, high = key.waiting, span_of(key.waiting) end
  -- The cursor's request may be gone, and any number may share its score.
  local rank = cursor and find_rank(low, high, function(at) return before(cursor, at_rank(at)) end) or low
  local members = read_index(rank, math.min(rank + (covered and arg.limit or math.max(budget - scanned, 50)), high))
  scanned, label_bytes = 0, 0
  for _, member in ipairs(members) do
    rank = rank + 1
    if (covered or entry(id_in(member))) and add_view(id_in(member)) or label_bytes > label_budget then break end
  end
  last = rank < high and at_rank(rank - 1) or nil
  if in_order and #indexes == 2 and only_indexes then
    local counter = arg.owner and 'owner_waiting:' .. arg.owner or 'template_waiting:' .. arg.template
    total, exact = tonumber(call('HGET', key.counts, counter)) or 0, true
    if not cursor and #views == total then last = nil end
  end
end

local next_cursor = last and format_int(last.score) .. '_' .. member_of(last) or ''
return { 'total', total, 'exact', exact and 1 or 0, 'next', next_cursor, 'scanned', scanned,
  'searched', label_bytes, 'large', has_read_enough() and 1 or 0, 'requests', views }
