--use events lanes
-- Changes one setting.
-- arg: field; value, or none for the default.
if arg.value then call('HSET', key.settings, arg.field, arg.value) else call('HDEL', key.settings, arg.field) end
if string.find(arg.field, 'owner_live', 1, true) == 1 then
  for _, owner in ipairs(call('SMEMBERS', key.parked_owners)) do unpark(owner) end
end
wake('list')
return 1
