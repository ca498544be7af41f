-- Returns a request's events after a given one, newest first.
-- arg: id, after, limit.
local last = call('HGET', key.request(arg.id), 'last')
if not last then return no_request(arg.id) end
local function parts(id)
  local ms, n = string.match(id, '^(%d+)-(%d+)$')
  return tonumber(ms), tonumber(n)
end
local after_ms, after_n = parts(arg.after)
local events = {}
while last ~= '' and #events < arg.limit do
  local ms, n = parts(last)
  if ms < after_ms or (ms == after_ms and n <= after_n) then break end
  local event = call('XRANGE', key.events, last, last)[1]
  if not event then break end
  events[#events + 1] = event
  last = event[2][2]
end
return events
