-- Stores what the admitter has to say of the teams, and of what waits for room.
--
-- Arguments: token; any of history (JSON), demand (JSON), core_mhz, and paces (line to "START STEP"),
--   which replace all.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's.

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
save({ key = key.report }, { history = arg.history, demand = arg.demand })
save({ key = key.meta }, { core_mhz = arg.core_mhz })
if arg.paces then call('DEL', key.paces) end
for line, pace in pairs(arg.paces or {}) do call('HSET', key.paces, line, pace) end
return 1
