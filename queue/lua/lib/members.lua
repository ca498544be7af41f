-- The members of an array, whether or not they have a record.
--
-- An array has a row for each member: its shape and then each of its inputs, with the byte 1
-- between them. A part that is empty is the same as in the first row.
--
-- Needs: marks
-- Gives: describe_member, load_member, load_any_request

local function split_row(row)
  local parts = {}
  for part in string.gmatch(row .. '\1', '([^\1]*)\1') do parts[#parts + 1] = part end
  return parts
end

-- describe_member gives the fields that a member's record begins with.
local function describe_member(a, index)
  a.first_row = a.first_row or split_row(call('LINDEX', key.rows(a.id), 0))
  local parts = split_row(call('LINDEX', key.rows(a.id), index))
  for i, part in ipairs(a.first_row) do
    if parts[i] == '' then parts[i] = part end
  end
  local inputs = table.concat(parts, '', 2)
  count_read(#inputs + #(a.labels or ''))
  return { parent = a.id, index = index, owner = a.owner, template = a.template, revision = a.revision, pins = a.pins,
    shape = parts[1] .. (a.time_limit or ''), inputs = inputs,
    labels = a.labels, priority = a.priority, ttl = a.ttl, time_limit = a.time_limit, asked_for = a.asked_for }
end

-- load_member gives a member's record or, if that does not speak for it, one that is unstored.
local function load_member(a, index, mark)
  local id = member_id(a.id, index)
  local m = mark ~= 'b' and load_request(id)
  if m and mark_of_state(m.state) == mark then return m end
  m = describe_member(a, index)
  m.id, m.unstored, m.created, m.state = id, '1', a.created, mark == 'b' and 'waiting' or kind_of_mark(mark)
  m.reason = mark == 'b' and 'behind other members of its array' or m.state .. ' before its turn came'
  m.failure = mark == 'f' and a.failure or nil
  m.ended = mark ~= 'b' and a.stopped or nil
  return m
end

local function load_any_request(id)
  local parent, index = split_member_id(id)
  local a = load_request(parent)
  if not (a and a.total and index < tonumber(a.total)) then return load_request(id) end
  return load_member(a, index, read_mark(parent, index))
end
