-- Rollouts, whose records only Go reads. Each write names the version that it rests on, so of
-- all who act on one reading of a rollout only the first succeeds.
--
-- Gives: rollout_version, check_rollout, store_rollout, view_of_rollout

local function rollout_version(id) return call('HGET', key.rollout(id), 'version') or '' end

-- check_rollout gives the refusal of a write, or nil.
local function check_rollout(write)
  if rollout_version(write.id) ~= write.was then return refuse('stale', 'the rollout has changed meanwhile; try again') end
  local other = write.moving and call('HGET', key.rolling, write.template)
  if other and other ~= write.id then
    return refuse('conflict', 'rollout ' .. other .. ' is moving the requests of template "' .. write.template
      .. '"; wait for it, or pause it')
  end
end

local function store_rollout(write)
  local id = write.id
  save({ key = key.rollout(id) }, { version = write.version, record = write.record, inputs = write.inputs })
  if write.moving then
    call('HSET', key.rolling, write.template, id)
  elseif call('HGET', key.rolling, write.template) == id then
    call('HDEL', key.rolling, write.template)
  end
  for _, item in ipairs(write.items or {}) do
    save({ key = key.rollout_items(id) }, { [item.request] = item.record, ['before:' .. item.request] = item.before })
    if item.from then call('ZREM', key.rollout_places(id), item.from) end
    call('ZADD', key.rollout_places(id), 0, item.to)
  end
  if write.heard then call('LTRIM', key.rollout_reports(id), write.heard, -1) end
  if write.due then
    local due = call('EXISTS', key.rollout_reports(id)) == 1 and now or write.due
    call('HDEL', key.rollout(id), 'taken')
    call('ZADD', key.rollouts_due, format_int(due), id)
    wake('rollout:')
  end
  wake('rollout:' .. id)
end

local function view_of_rollout(id)
  local stored = load_fields({}, key.rollout(id), { 'version', 'record' })
  return stored.version ~= nil and { 'id', id, 'version', stored.version, 'record', stored.record }
end
