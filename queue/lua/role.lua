--use when_full
-- Takes or renews a role's lease; with no ttl, gives it up.
-- arg: role, token, ttl, renew. Returns 1 if the token holds the role.
local holder = call('GET', key.role(arg.role))
if holder ~= arg.token and (holder or arg.renew) then return 0 end
if arg.ttl then
  call('SET', key.role(arg.role), arg.token, 'PX', arg.ttl)
  return 1
end
call('DEL', key.role(arg.role))
wake('role')
return 0
