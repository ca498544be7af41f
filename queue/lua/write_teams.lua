-- Replaces all the teams.
--
-- Arguments: was, the version that was read; version, the new one, or none if no team is left; index, as
--   lib/teams.lua describes it. ARGV[2] is the teams, as JSON.
-- Reply: 1.
-- Refusals: stale if someone else has written since.
-- Needs: when_full, teams

if arg.version and teams_version == arg.version then return 1 end -- the reply was lost
if (teams_version or '') ~= arg.was then return refuse('stale', 'the teams have changed') end
call('DEL', key.teams, key.team_index)
if arg.version then call('SET', key.teams, ARGV[2]) else call('DEL', key.paces) end
for field, value in pairs(arg.index or {}) do call('HSET', key.team_index, field, value) end
-- A replica of the first release would pass the limits, and lose track of the lanes.
save({ key = key.meta }, { teams = arg.version or false, format = format })
begin_regrouping()
return 1
