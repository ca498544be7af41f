-- Reads an environment's round, and may first advance it.
--
-- Arguments: environment; from, the round to advance from, or none.
-- Reply: {round, secret, request ("" in a pool)}.
-- Refusals: not_found; stale if it is in another round; limit at the signal_rate.
-- Needs: events

local e = load_environment(arg.environment)
if not e then return refuse('not_found', 'the environment is gone') end
local round = tonumber(e.round) or 0
if arg.from then
  if arg.from ~= round then return refuse('stale', 'the environment is in round ' .. round .. ', not ' .. arg.from) end
  local too_fast = count_signal(e)
  if too_fast then return too_fast end
  round = round + 1
  save(e, { round = round })
  alert_worker(e.id)
  local r = load_request(e.request)
  if r then emit_event(r, 'round', encode_object({ round = round })) end
end
return { 'round', round, 'secret', e.secret, 'request', e.request or '' }
