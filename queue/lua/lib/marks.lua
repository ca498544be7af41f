-- How each member of an array stands. An array is a request with a total, which never has an
-- environment. It has one letter for each member, and counts them in its fields members_KIND.
--
-- Gives: kind_of_mark, mark_of_state, nudge, member_id, split_member_id, read_mark, count_members,
--   mark_member

-- A member that is behind is not on the list yet, and has no record unless it is being retried.
local function kind_of_mark(mark)
  return ({ b = 'behind', w = 'waiting', g = 'running', c = 'completed', f = 'failed', r = 'released' })[mark]
end

local function mark_of_state(state) return ({ waiting = 'w', completed = 'c', failed = 'f', released = 'r' })[state] or 'g' end

-- nudge has a timer fire at once. It keeps work that may be long out of the script that causes it.
local function nudge(kind, id)
  if call('ZADD', key.timers, format_int(now), kind .. ':' .. id) == 1 then wake('timers') end
end

local function member_id(parent, index) return parent .. '-' .. index end

local function split_member_id(id)
  local parent, index = string.match(id, '^(%w+)%-(%d%d?%d?%d?%d?%d?)$')
  if parent and member_id(parent, tonumber(index)) == id then return parent, tonumber(index) end
end

local function read_mark(parent, index) return call('GETRANGE', key.marks(parent), index, index) end

-- count_members takes an array, or any member of it. Those behind count against the limits on waiting.
local function count_members(r, mark, by)
  if by == 0 then return end
  call('HINCRBY', key.request(r.parent or r.id), 'members_' .. kind_of_mark(mark), by)
  if mark ~= 'b' then return end
  add_to_count('behind_owner_waiting', r.owner, by)
  add_to_count('behind_template_waiting', r.template, by)
  add_to_count('behind', '', by)
end

local function mark_member(m, mark)
  local old = read_mark(m.parent, m.index)
  if old == mark then return end
  call('SETRANGE', key.marks(m.parent), m.index, mark)
  count_members(m, old, -1)
  count_members(m, mark, 1)
  if m.state == 'starting' then call('HSETNX', key.request(m.parent), 'admitted', format_int(now)) end
  if old ~= 'b' or mark ~= 'w' then nudge('array', m.parent) end
end
