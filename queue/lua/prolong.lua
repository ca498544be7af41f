-- Keeps a request alive: restarts its idle timer and, given a ttl, makes it end that long from now
-- (or from its claim, if that is still to come).
--
-- Arguments: id, ttl; max, the longest life allowed; renew, to have its life count from now.
-- Reply: its view.
-- Refusals: not_found if there is no such request; conflict if it is ending, or a member that is
--   not on the list yet; invalid if its life
--   would be too long.
-- Needs: when_full, members, events, start, view

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
if is_ending(r) then return refuse('conflict', 'the request is ' .. r.state) end
if r.unstored then return refuse('conflict', 'the member is not on the list yet; give its array the ttl') end
local e = load_environment(r.state == 'claimed' and r.environment or r.dormant)
if e and arg.renew then
  save(r, { life_from = now })
  set_expiry(r, e)
  if r.expires then emit_event(r, 'extended', encode_object({ remaining_ms = r.expires - now })) end
end
if arg.ttl then
  local life = arg.ttl + (e and now - (r.life_from or r.claimed) or 0)
  if arg.max and life > arg.max then
    local left = math.max(math.floor((arg.max - life + arg.ttl) / 1000), 0)
    return refuse('invalid', 'the template\'s lease allows at most ' .. format_int(left) .. 's more')
  end
  if r.deadline and now + arg.ttl > tonumber(r.deadline) then
    local left = math.max(math.floor((r.deadline - now) / 1000), 0)
    return refuse('invalid', 'the request ends with its invitation, in ' .. format_int(left) .. 's')
  end
  save(r, { ttl = life })
  if e then set_expiry(r, e) end
  emit_event(r, 'extended', encode_object({ remaining_ms = arg.ttl }))
end
if r.state == 'claimed' then restart_idle_timers(r, e) end
return view_of(r)
