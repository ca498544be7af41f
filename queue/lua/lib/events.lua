-- Events share one stream. Each names its request's previous event, so one
-- request's history is read without a scan and costs no index.

-- object writes a table as JSON, with the members of raw, which are JSON already.
local function object(fields, raw)
  local members = {}
  for name, value in pairs(fields or {}) do members[#members + 1] = '"' .. name .. '":' .. cjson.encode(value) end
  for name, json in pairs(raw or {}) do members[#members + 1] = '"' .. name .. '":' .. json end
  return #members > 0 and '{' .. table.concat(members, ',') .. '}' or ''
end

local function emit(r, type, data)
  save(r, { last = call('XADD', key.events, '*', 'previous', r.last or '', 'request', r.id, 'type', type,
    'state', r.state, 'epoch', r.epoch or '', 'owner', r.owner, 'template', r.template,
    'labels', r.labels or '', 'data', data or '') })
end

-- move changes a request's state and says so in an event of the same name.
local function move(r, state, fields, raw)
  if r.state and r.state ~= 'waiting' then call('ZREM', key.in_state(r.state), r.id) end
  if state ~= 'waiting' then call('ZADD', key.in_state(state), r.arrival, r.id) end
  save(r, { state = state })
  emit(r, state, object(fields, raw))
end

local longest_inbox = 1000

-- post leaves a message for an environment's worker.
local function post(id, message)
  if call('LLEN', key.inbox(id)) >= longest_inbox then return false end
  call('RPUSH', key.inbox(id), message)
  alert(id)
  return true
end

local function tell_dependants(r)
  for _, member in ipairs(call('SMEMBERS', key.dependants(r.id))) do
    local id, stage = string.match(member, '^(.-):(.*)$')
    local env = call('HGET', key.request(id), 'environment')
    if env then post(env, object({ stage = stage, type = 'changed', detail = r.name or r.id })) end
  end
end
