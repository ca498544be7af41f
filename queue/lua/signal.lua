--use events
-- Leaves a message for an environment's stages. A flag is also an event, and
-- is dropped if its round is over.
-- arg: environment, message (JSON); for a flag, round and data (JSON).
local e = environment(arg.environment)
if not e then return refuse('not_found', 'the environment is gone') end
local round = tonumber(e.round) or 0
if arg.data and arg.round ~= round then
  return refuse('stale', 'the flag is for round ' .. arg.round .. ', but the environment is in round ' .. round)
end
if not post(e.id, arg.message) then return refuse('limit', 'the environment has too many unread messages') end
local r = arg.data and request(e.request)
if r then emit(r, 'flag', arg.data) end
return 1
