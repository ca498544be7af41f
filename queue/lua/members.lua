-- Reads one page of an array's members, by index.
--
-- Arguments: parent; state, if only some; from, an index; limit.
-- Reply: {total, exact (0 if the total is an upper bound), next (an index, or ""), requests (views)}.
-- Refusals: not_found if there is no such request; invalid if it is no array.
-- Needs: marks, members, arrays, view

local a = load_request(arg.parent)
if not a then return refuse_no_request(arg.parent) end
if not a.total then return refuse('invalid', 'request ' .. a.id .. ' is not an array') end
start_reading_anew()

local wanted, total = arg.state and mark_of_state(arg.state), tonumber(a.total)
if wanted then total = (a['members_' .. kind_of_mark(wanted)] or 0) + (wanted == 'w' and a.members_behind or 0) end
local pattern = wanted == 'w' and '[wb]' or wanted or '.'

local views, index = {}, find_marked(a, pattern, arg.from)
while index and #views < arg.limit and not has_read_enough() do
  local m = load_member(a, index, read_mark(a.id, index))
  if not arg.state or m.state == arg.state then views[#views + 1] = view_of(m) end
  count_read(5000)
  index = find_marked(a, pattern, index + 1)
end
return { 'total', total, 'exact', wanted == 'g' and 0 or 1, 'next', index and tostring(index) or '', 'requests', views }
