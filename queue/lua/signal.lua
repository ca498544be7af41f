-- Leaves a message for an environment's stages. A flag is also an event.
--
-- Arguments: environment, message (JSON); for a flag, round and the event's data (JSON).
-- Reply: 1.
-- Refusals: not_found; stale if the flag's round is over; limit if the inbox is full, or at the
--   signal_rate.
-- Needs: events

local e = load_environment(arg.environment)
if not e then return refuse('not_found', 'the environment is gone') end
local round = tonumber(e.round) or 0
if arg.data and arg.round ~= round then
  return refuse('stale', 'the flag is for round ' .. arg.round .. ', but the environment is in round ' .. round)
end
local too_fast = arg.data and count_signal(e)
if too_fast then return too_fast end
if not post_message(e.id, arg.message) then return refuse('limit', 'the environment has too many unread messages') end
local r = arg.data and load_request(e.request)
if r then emit_event(r, 'flag', arg.data) end
return 1
