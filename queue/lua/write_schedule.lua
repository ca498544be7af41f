-- Adds, changes or removes a schedule.
--
-- Arguments: id; was, the version that it must still have, or '' if it must be new; version; record, or
--   none to remove it; due, or none for never. ARGV[2] is its body, or '' to keep that.
-- Reply: 1.
-- Refusals: stale; limit if the owner has too many, or has stored too much.
-- Needs: storage, schedules

local stored = schedule_version(arg.id)
if stored == arg.version then return 1 end -- its reply was lost
if stored ~= arg.was then return refuse_stale_schedule() end

if not arg.record then
  call('DEL', key.schedule(arg.id))
  call('ZREM', key.schedules, arg.id)
  call('ZREM', key.schedules_due, arg.id)
  return 1
end

local owner = string.match(arg.id, '^[^\n]*')
if stored == '' and owner ~= '' then
  local most = setting('owner_schedules', owner)
  if most > 0 and call('ZLEXCOUNT', key.schedules, '[' .. owner .. '\n', '(' .. owner .. '\v') >= most then
    return refuse('limit', 'owner "' .. owner .. '" may have ' .. most .. ' schedules; remove one, or have owner_schedules raised')
  end
end
if ARGV[2] == '' then
  call('HDEL', key.meta, '') -- as in when_full.lua, so that a schedule can always be turned off
else
  local full = check_storage(owner, #ARGV[2])
  if full then return refuse('limit', full) end
  call('HSET', key.schedule(arg.id), 'body', ARGV[2])
end
call('ZADD', key.schedules, 0, arg.id)
store_schedule(arg)
wake('schedules')
return 1
