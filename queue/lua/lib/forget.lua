-- Removing a request once keep_ended has passed.
--
-- Needs: storage, marks, events, after
-- Gives: forget_request

-- forget_record reports whether it is done. If not, the script has done enough for now.
local function forget_record(r)
  if not (delete_events(r, 'trim') and delete_events(r, 'last')) then return false end
  count_bytes(r, -math.huge)
  call('ZREM', key.requests, r.id)
  call('ZREM', key.in_state(r.state), r.id)
  call('ZREM', key.of_owner(r.owner), r.id)
  call('ZREM', key.of_template(r.template), r.id)
  -- A replica of the first release forgets a request without counting it out.
  if call('EXISTS', key.of_owner(r.owner)) == 0 then call('HDEL', key.stored, r.owner) end
  if r.name and call('HGET', key.name(r.name), r.owner) == r.id then call('HDEL', key.name(r.name), r.owner) end
  if r.idempotency_key then call('HDEL', key.idempotency, r.owner .. '\n' .. r.idempotency_key) end
  if r.after then leave_predecessors(r) end
  call('DEL', r.key, key.tasks(r.id))
  return true
end

-- An array's members are kept for as long as it is. `forgotten` counts those that are gone.
local function forget_members(a)
  local index, total = tonumber(a.forgotten) or 0, tonumber(a.total)
  repeat
    local m = index < total and load_request(member_id(a.id, index))
    if index < total and (not m or forget_record(m)) then index = index + 1 end
    count_read(1000)
  until index == total or has_read_enough()
  save(a, { forgotten = index })
  return index == total
end

local function forget_array(a)
  call('UNLINK', key.rows(a.id), key.marks(a.id))
  for _, field in ipairs({ 'owner:' .. a.owner, 'template:' .. a.template }) do
    if call('HINCRBY', key.arrays, field, -1) <= 0 then call('HDEL', key.arrays, field) end
  end
end

local function forget_request(r)
  if call('EXISTS', key.followers(r.id)) == 1 then
    wake_followers(r.id) -- they must see how it ended
  elseif (not r.total or forget_members(r)) and forget_record(r) then
    return r.total and forget_array(r)
  end
  call('ZADD', key.timers, format_int(now), 'forget:' .. r.id)
end
