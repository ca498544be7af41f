-- Gives a live request other labels.
--
-- Arguments: id; was, the labels as the caller read them; labels (JSON), or none; detail, for the
--   event; unshares, to have its dependants look at it again.
-- Reply: its view.
-- Refusals: not_found if there is no such request; ended; conflict if it is an array or a member;
--   stale if its labels are not as they were read; limit if the owner has stored too much.
-- Needs: storage, members, events, view

local function includes(all, some)
  for name, value in pairs(some) do
    if all[name] ~= value then return false end
  end
  return true
end

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
if is_ending(r) then return refuse('ended', 'the request is ' .. r.state .. ', so its labels cannot be edited') end
if r.total or r.parent then return refuse('conflict', 'the labels of an array and its members cannot be edited') end
if r.labels == arg.labels then return view_of(r) end
local has, was = cjson.decode(r.labels or '{}'), arg.was or {}
if not (includes(has, was) and includes(was, has)) then return refuse('stale', 'the labels were edited in the meantime') end
local growth = #(arg.labels or '') - #(r.labels or '')
local too_much = growth > 0 and check_storage(r.owner, growth)
if too_much then return refuse('limit', too_much) end

save(r, { labels = arg.labels or false })
count_bytes(r, growth)
emit_event(r, 'labels', encode_object({ detail = arg.detail }))
if r.environment then alert_worker(r.environment) end
if arg.unshares then tell_dependants(r) end
return view_of(r)
