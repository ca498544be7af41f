--use when_full events lanes start view
-- Keeps a request alive: restarts its idle timer and, given a ttl, makes it end
-- that long from now (or from its claim, if that is still to come).
-- arg: id, ttl, max. Returns its view.
local r = request(arg.id)
if not r then return no_request(arg.id) end
if ending(r) then return refuse('conflict', 'the request is ' .. r.state) end
local e = r.state == 'claimed' and environment(r.environment)
if arg.ttl then
  local life = arg.ttl + (e and now - r.claimed or 0)
  if arg.max and life > arg.max then
    local left = math.max(math.floor((arg.max - life + arg.ttl) / 1000), 0)
    return refuse('invalid', 'the template\'s lease allows at most ' .. int(left) .. 's more')
  end
  save(r, { ttl = life })
  if e then set_expiry(r, e) end
  emit(r, 'extended', object({ remaining_ms = arg.ttl }))
end
if e then restart_idle_timers(r, e) end
return view(r)
