-- After a change to the teams, every request is given its line anew: first the live ones, so that
-- the limits soon count them, and then those that wait.
--
-- Needs: teams, lanes, usage
-- Gives: regroup_some

local function regroup_live(id)
  local r = load_request(call('HGET', key.environment(id), 'request'))
  local line = r and line_of(r.owner)
  if not r or line == (r.line or false) then return end
  save(r, { line = line })
  charge_environment(r, { id = id, key = key.environment(id) })
  log_change('environments', id)
end

local function regroup_waiting(place)
  local r = { id = id_at(place), key = key.request(id_at(place)) }
  load_fields(r, r.key, { 'owner', 'line', 'shape', 'approved', 'room', 'hold', 'score', 'arrival' })
  local line = line_of(r.owner)
  if line ~= (r.line or false) then refile(r, { line = line }) end
end

-- regroup_some reports whether more remain.
local function regroup_some()
  local phase, cursor = string.match(is_regrouping or '', '(%S+) (%S+)')
  if not phase then return false end
  local scan = phase == 'live' and call('SSCAN', key.environments, cursor, 'COUNT', 20) or call('ZSCAN', key.waiting, cursor, 'COUNT', 50)
  for i = 1, #scan[2], phase == 'live' and 1 or 2 do
    (phase == 'live' and regroup_live or regroup_waiting)(scan[2][i])
  end
  local rest = scan[1] ~= '0' and phase .. ' ' .. scan[1] or phase == 'live' and 'waiting 0'
  save({ key = key.meta }, { regroup = rest })
  wake('list')
  return rest ~= false
end
