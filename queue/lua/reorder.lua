--use events lanes view
-- Moves a waiting request: to its owner's turn at a priority, or with none, to the front.
-- arg: id, priority. Returns its view.
local r = request(arg.id)
if not r then return no_request(arg.id) end
if r.state ~= 'waiting' then return refuse('conflict', 'only a waiting request can be moved; this one is ' .. r.state) end
if arg.priority == tonumber(r.priority) then return view(r) end
leave(r)
if arg.priority then
  save(r, { priority = arg.priority })
  enter(r)
else
  enter(r, -call('HINCRBY', key.meta, 'arrivals', 1))
end
emit(r, 'moved', object({ detail = arg.priority and 'priority set to ' .. arg.priority or 'moved to the front' }))
return view(r)
