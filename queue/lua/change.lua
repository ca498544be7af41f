--use events lanes stop view
-- Gives a request another template or other inputs: at once if it is waiting,
-- or else when its worker is free, in place of any change that is queued.
-- arg: id, change (JSON), if_changes. Returns its view.
local r = request(arg.id)
if not r then return no_request(arg.id) end
local change = cjson.decode(arg.change)
if r.newest_change == change.id then return view(r) end
if ending(r) then return refuse('ended', 'the request is ' .. r.state .. ' and cannot be changed') end
if arg.if_changes and arg.if_changes ~= (tonumber(r.changes) or 0) then
  return refuse('stale', 'the request was changed in the meantime')
end
if change.template ~= r.template then -- a change is no way round the other template's rules
  local waiting = r.state == 'waiting'
  local full = at_limit(waiting and 'template_waiting' or 'template_live', change.template)
  local rule = not waiting and paused(change.template) or full and ('template "' .. change.template .. '" is at ' .. full)
  if rule then return refuse('limit', rule) end
end
save(r, { changes = (r.changes or 0) + 1, newest_change = change.id })

if r.state == 'waiting' then
  local same = r.pins == change.pins and r.inputs == change.inputs
  leave(r)
  if not same then void_tasks(r) end
  adopt(r, change)
  enter(r, tonumber(r.score))
  return view(r)
end
if r.queued then report_change(r, cjson.decode(r.queued).id, 'superseded', 'replaced by change ' .. change.id) end
save(r, { queued = arg.change })
report_change(r, change.id, 'queued')
overrule(r.environment)
return view(r)
