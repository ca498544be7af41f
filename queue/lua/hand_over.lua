-- Gives up leases, so that another replica takes them at once.
--
-- Arguments: held (environment to token).
-- Reply: 1.
-- Refusals: none.

for id, token in pairs(arg.held or {}) do
  if holds_lease({ id = id, lease = call('HGET', key.environment(id), 'lease') }, token) then
    call('HDEL', key.environment(id), 'lease')
    call('ZADD', key.leases, 0, id)
  end
end
wake('work')
return 1
