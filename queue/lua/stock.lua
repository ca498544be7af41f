--use events lanes start
-- Starts an environment for a pool.
-- arg: token, environment, secret, template, pins, inputs, shape, needs.
if not holds_role('admitter', arg.token) then return not_admitter() end
if environment(arg.environment) then return 1 end
save(create_environment(arg.environment, arg.secret, arg, arg.needs), { pool = pool_of(arg) })
return 1
