-- Keeps a plan for a while, or with no json, returns it.
-- arg: id, json, ttl.
if arg.json then return call('SET', key.plan(arg.id), arg.json, 'PX', arg.ttl) end
return call('GET', key.plan(arg.id)) or refuse('not_found', 'there is no plan "' .. arg.id .. '"; a plan lasts a day')
