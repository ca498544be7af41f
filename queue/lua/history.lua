-- Reads a page of a request's events after a given one.
--
-- Arguments: id; after, an event's ID; from, the newest event of the page, or none for the
--   request's newest; limit.
-- Reply: {events (a list of {id, fields}, newest first), next (the from of the page before, or "")}.
-- Refusals: not_found if there is no such request.
-- Needs: marks

local last = call('HGET', key.request(arg.id), 'last')
local parent, index = split_member_id(arg.id)
if not last and parent and read_mark(parent, index) ~= '' then last = '' end -- it has no record yet
if not last then return refuse_no_request(arg.id) end
local function parts(id)
  local ms, n = string.match(id, '^(%d+)-(%d+)$')
  return tonumber(ms), tonumber(n)
end
local after_ms, after_n = parts(arg.after)
local function is_wanted(id)
  if id == '' then return false end
  local ms, n = parts(id)
  return ms > after_ms or (ms == after_ms and n > after_n)
end

local events, id = {}, arg.from or last
while is_wanted(id) and #events < arg.limit and not has_read_enough(100000) do
  local event = call('XRANGE', key.events, id, id)[1]
  if event then
    events[#events + 1] = { 'id', id, 'fields', event[2] }
    count_read(#table.concat(event[2]))
  end
  id = event and event[2][2] or '' -- the value of its first field, which names the one before
end
return { 'events', events, 'next', is_wanted(id) and id or '' }
