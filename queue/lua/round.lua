--use events
-- Returns an environment's {round, secret, request}. Given from, first advances
-- the round, if that is the one it is in.
-- arg: environment, from.
local e = environment(arg.environment)
if not e then return refuse('not_found', 'the environment is gone') end
local round = tonumber(e.round) or 0
if arg.from then
  if arg.from ~= round then return refuse('stale', 'the environment is in round ' .. round .. ', not ' .. arg.from) end
  round = round + 1
  save(e, { round = round })
  alert(e.id)
  local r = request(e.request)
  if r then emit(r, 'round', object({ round = round })) end
end
return { round, e.secret, e.request or '' }
