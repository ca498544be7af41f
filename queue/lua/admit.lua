--use events lanes start
-- Admits a waiting request, to a new environment or, with none given, a warm one.
-- arg: token, id, pins, inputs, environment, secret, needs.
if not holds_role('admitter', arg.token) then return not_admitter() end
local r = request(arg.id)
if r and arg.environment and r.environment == arg.environment then return 1 end
if not as_read(r) then return refuse('stale', 'the request has changed') end
local rule = barred(r)
if rule then return refuse('limit', rule) end
if not arg.environment then return take_warm(r) and 1 or refuse('stale', 'the pool has no member to give') end
if too_many_starting() then return refuse('limit', 'too many requests are starting') end
bind(r, create_environment(arg.environment, arg.secret, r, arg.needs))
return 1
