--use events lanes view
-- Returns one page of requests: {total, 1 if that is exact, next cursor, views}.
-- Waiting requests come in the order of the list, any others newest first.
-- arg: owner, template, state, name, labels; limit; after_score, after_member.
local budget = 2000 -- the most requests that one call looks at
local in_order = arg.state == 'waiting'

local indexes = {}
if arg.state then indexes[1] = in_order and key.waiting or key.in_state(arg.state) end
if arg.owner then indexes[#indexes + 1] = key.of_owner(arg.owner) end
if arg.template then indexes[#indexes + 1] = key.of_template(arg.template) end
local index, size = key.requests, call('ZCARD', key.requests)
for _, candidate in ipairs(indexes) do
  local candidate_size = call('ZCARD', candidate)
  if candidate_size < size or index == key.requests then index, size = candidate, candidate_size end
end
local covered = #indexes <= 1 and not arg.name and not arg.labels

local function id_in(member) return index == key.waiting and id_at(member) or member end

-- entry gives a matching request's ID and its sort key.
local function entry(id)
  local r = call('HMGET', key.request(id), 'owner', 'template', 'state', 'name', 'labels', 'score', 'arrival')
  for i, wanted in pairs({ arg.owner, arg.template, arg.state, arg.name }) do
    if r[i] ~= wanted then return nil end
  end
  local labels = arg.labels and r[5] and cjson.decode(r[5]) or {}
  for name, value in pairs(arg.labels or {}) do
    if labels[name] ~= value then return nil end
  end
  return { id = id, score = in_order and tonumber(r[6]) or -r[7], member = place({ id = id, arrival = r[7] }) }
end

local function before(a, b) return a.score < b.score or (a.score == b.score and a.member < b.member) end
local cursor = arg.after_score and { score = tonumber(arg.after_score), member = arg.after_member }

local function at_rank(rank)
  local found = call(in_order and 'ZRANGE' or 'ZREVRANGE', index, rank, rank, 'WITHSCORES')
  if in_order then return { id = id_at(found[1]), score = tonumber(found[2]), member = found[1] } end
  return { id = found[1], score = -found[2], member = place({ id = found[1], arrival = found[2] }) }
end

local page, total, exact, last = {}, size, covered, nil
if not covered and size <= budget then
  local matches = {}
  for _, member in ipairs(call('ZRANGE', index, 0, -1)) do matches[#matches + 1] = entry(id_in(member)) end
  table.sort(matches, before)
  total, exact = #matches, true
  for _, match in ipairs(matches) do
    if #page == arg.limit then
      last = page[#page]
      break
    end
    if not cursor or before(cursor, match) then page[#page + 1] = match end
  end
else
  if in_order then index, size = key.waiting, call('ZCARD', key.waiting) end
  -- The cursor's request may be gone, and any number may share its score.
  local rank, high = 0, cursor and size or 0
  while rank < high do
    local middle = math.floor((rank + high) / 2)
    if before(cursor, at_rank(middle)) then high = middle else rank = middle + 1 end
  end
  local stop_at = math.min(rank + (covered and arg.limit or budget), size)
  local members = rank < stop_at and call(in_order and 'ZRANGE' or 'ZREVRANGE', index, rank, stop_at - 1) or {}
  for _, member in ipairs(members) do
    rank = rank + 1
    page[#page + 1] = covered and { id = id_in(member) } or entry(id_in(member))
    if #page == arg.limit then break end
  end
  last = rank < size and at_rank(rank - 1) or nil
  if in_order and #indexes == 2 and not arg.name and not arg.labels then
    local counter = arg.owner and 'owner_waiting:' .. arg.owner or 'template_waiting:' .. arg.template
    total, exact = tonumber(call('HGET', key.counts, counter)) or 0, true
  end
end

local views = {}
for i, match in ipairs(page) do views[i] = view(request(match.id)) end
return { total, exact and 1 or 0, last and int(last.score) .. '_' .. last.member or '', views }
