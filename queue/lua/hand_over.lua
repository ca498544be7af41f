-- Gives up leases, so that another replica takes them at once.
-- arg: held (environment to token).
for id, token in pairs(arg.held or {}) do
  if holds_lease(environment(id), token) then
    call('HDEL', key.environment(id), 'lease')
    call('ZADD', key.leases, 0, id)
  end
end
wake('work')
return 1
