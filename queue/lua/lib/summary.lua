-- An environment as admission sees it, with some fields of its request. A brief one has
-- inputs only if it is a pool's member.
--
-- Gives: summarize_environment

local function summarize_environment(id, brief)
  local e = { id = id, warm = call('SISMEMBER', key.warm, id), building = call('SISMEMBER', key.building, id) }
  load_fields(e, key.environment(id), { 'template', 'pins', 'shape', 'request', 'needs', 'finished', 'admitted',
    'pending', 'pending_since', 'stop', 'idle', 'max', 'ran' })
  if not (brief and e.request) then load_fields(e, key.environment(id), { 'inputs' }) end
  if e.request then
    load_fields(e, key.request(e.request), { 'owner', 'state', 'reason', 'claimed', 'expires', 'ttl', 'time_limit', 'stopped',
      'priority', 'line', 'displaced_for', 'displaced_at' })
    e.running, e.shared = call('SISMEMBER', key.running, e.request), call('SISMEMBER', key.shared, e.request)
  end
  return flatten(e)
end
