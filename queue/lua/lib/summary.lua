-- summary is what admission needs to know of an environment.
local function summary(id)
  local e = { id = id, warm = call('SISMEMBER', key.warm, id), building = call('SISMEMBER', key.building, id) }
  pick(e, key.environment(id), { 'template', 'pins', 'inputs', 'shape', 'request', 'needs', 'finished', 'admitted',
    'pending', 'pending_since', 'stop', 'idle', 'max' })
  if e.request then pick(e, key.request(e.request), { 'owner', 'state', 'reason', 'claimed', 'expires', 'ttl', 'stopped' }) end
  return flatten(e)
end
