-- Starts an environment for a pool.
--
-- Arguments: token; environment, secret, template, pins, inputs, shape and needs of the new one.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's.
-- Needs: start

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
if load_environment(arg.environment) then return 1 end
save(create_environment(arg.environment, arg.secret, arg, arg.needs), { pool = pool_of(arg) })
log_change('environments', arg.environment)
return 1
