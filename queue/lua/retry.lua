--use events lanes stop view
-- Puts a failed request at the back of the list, with a new budget.
-- arg: id. Returns its view.
local r = request(arg.id)
if not r then return no_request(arg.id) end
if r.state ~= 'failed' then return refuse('conflict', 'only a failed request can be retried; this one is ' .. r.state) end
if r.name then
  local namesake = request(call('HGET', key.name(r.name), r.owner))
  if namesake and not ending(namesake) then
    return refuse('name_taken', 'the name "' .. r.name .. '" now belongs to the live request ' .. namesake.id)
  end
  call('HSET', key.name(r.name), r.owner, r.id)
end
call('ZREM', key.timers, 'forget:' .. r.id)
void_tasks(r)
save(r, { attempts = false, failure = false, reason = false, status = false, outputs = false, ended = false,
  claimed = false, expires = false })
start_waiting(r, nil, { detail = 'retried' })
return view(r)
