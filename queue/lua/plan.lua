-- Keeps the plan of a change for a while, or reads it.
--
-- Arguments: id; json and ttl, to keep it; request, if its owner is to be taken to store it.
-- Reply: "OK" when keeping, or else the plan.
-- Refusals: not_found; limit if the owner has stored too much.
-- Needs: storage

if not arg.json then
  return call('GET', key.plan(arg.id)) or refuse('not_found', 'there is no plan "' .. arg.id .. '"; a plan lasts a day')
end
local r = load_request(arg.request)
local too_much = r and check_storage(r.owner, #arg.json)
if too_much then return refuse('limit', too_much) end
if r then count_bytes(r, #arg.json) end
return call('SET', key.plan(arg.id), arg.json, 'PX', arg.ttl)
