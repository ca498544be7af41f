-- Changes one setting.
--
-- Arguments: field (NAME or NAME:SUBJECT); value, or none for the default.
-- Reply: 1.
-- Refusals: none.
-- Needs: when_full, teams, lanes

if arg.value then call('HSET', key.settings, arg.field, arg.value) else call('HDEL', key.settings, arg.field) end
if string.find(arg.field, 'owner_live', 1, true) == 1 then
  for i, owner in ipairs(sorted_members(key.parked_owners)) do
    if i <= 4 then unpark(owner) else call('ZADD', key.timers, format_int(now), 'unpark:' .. owner) end
  end
end
if arg.field == 'keep_ended' then call('HSET', key.meta, 'redate', '0') end -- tick.lua applies it to what has ended
if arg.field == 'order_by_usage' and teams_version then begin_regrouping() end
wake('list')
return 1
