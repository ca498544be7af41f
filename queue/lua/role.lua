-- Takes, renews or gives up the lease on a role.
--
-- Arguments: role, token; ttl, or none to give it up; renew, so that a vacant role is not taken.
-- Reply: 1 if the token now holds the role, or else 0.
-- Refusals: none.
-- Needs: when_full

local holder = call('GET', key.role(arg.role))
if holder ~= arg.token and (holder or arg.renew) then return 0 end
if arg.ttl then
  call('SET', key.role(arg.role), arg.token, 'PX', arg.ttl)
  return 1
end
call('DEL', key.role(arg.role))
wake('role')
return 0
