-- Moves a waiting request to its owner's turn at a priority, or to the front. One that is at
-- the front stays there whatever its priority. For an array it moves the members that are on the
-- list, and those behind them get the priority.
--
-- Arguments: id; priority, or none for the front; if_state, the state that it must be in.
-- Reply: its view.
-- Refusals: not_found if there is no such request; stale if it is in another state; conflict if
--   it is not on the list.
-- Needs: marks, members, events, lanes, view, arrays, seen

local function move(r)
  local is_listed, detail = r.state == 'waiting', 'moved to the front'
  if is_listed then leave_list(r) end
  local score
  if arg.priority then
    score = is_listed and tonumber(r.score) < 0 and tonumber(r.score) or nil
    detail = 'priority set to ' .. arg.priority .. (score and '; it stays at the front' or '')
    save(r, { priority = arg.priority })
  else
    score = -call('HINCRBY', key.meta, 'arrivals', 1)
  end
  if is_listed then enter_list(r, score) end
  emit_event(r, 'moved', encode_object({ detail = detail }))
end

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
local unseen = check_seen(r)
if unseen then return refuse('stale', unseen) end
if r.state ~= 'waiting' and not (r.total and r.state == 'starting') then
  return refuse('conflict', 'only a waiting request can be moved; this one is ' .. r.state)
end
if r.unstored then return refuse('conflict', 'the member is not on the list yet; move its array, ' .. r.parent) end
if arg.priority == tonumber(r.priority) then return view_of(r) end

local all, index = { r }, r.total and find_marked(r, 'w', 0)
while index and #all <= 64 do
  -- Whatever is moved to the front last comes first.
  table.insert(all, arg.priority and #all + 1 or 1, load_request(member_id(r.id, index)))
  index = find_marked(r, 'w', index + 1)
end
for _, one in ipairs(all) do move(one) end
return view_of(r)
