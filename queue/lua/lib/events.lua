-- Events share one stream. Each names its request's previous event, so one
-- request's history is read without a scan and costs no index.
--
-- Needs: storage, marks
-- Gives: encode_object, emit_event, delete_events, count_signal, refuse_move, move_request,
--   post_message, tell_dependants

-- encode_object writes a table as JSON, with the members of raw, which are JSON already.
local function encode_object(fields, raw)
  local members = {}
  for name, value in pairs(fields or {}) do members[#members + 1] = '"' .. name .. '":' .. cjson.encode(value) end
  for name, json in pairs(raw or {}) do members[#members + 1] = '"' .. name .. '":' .. json end
  return #members > 0 and '{' .. table.concat(members, ',') .. '}' or ''
end

local function size_of_event(labels, data) return 100 + #(labels or '') + #(data or '') end

-- A request keeps at least its newest 2,000 events. The chain leads only backwards, so every
-- 500th is marked, and a timer deletes from the oldest mark back.
local mark_every, marks_kept = 500, 4

local function mark_event(r)
  local marks = r.marks and cjson.decode(r.marks) or {}
  marks[#marks + 1] = r.last
  if #marks > marks_kept and not r.trim then save(r, { trim = table.remove(marks, #marks - marks_kept) }) end
  save(r, { marks = cjson.encode({ unpack(marks, r.trim and math.max(#marks - marks_kept + 1, 1) or 1) }) })
  -- Its subject is no request's ID, so that a replica of the first release passes the timer over.
  if r.trim then call('ZADD', key.timers, format_int(now), 'trim:/' .. r.id) end
end

local function emit_event(r, type, data)
  save(r, { events = (r.events or 0) + 1, last = call('XADD', key.events, '*', 'previous', r.last or '', 'request', r.id,
    'type', type, 'state', r.state, 'epoch', r.epoch or '', 'owner', r.owner, 'template', r.template,
    'labels', r.labels or '', 'data', data or '', 'revision', r.revision) })
  count_bytes(r, size_of_event(r.labels, data))
  if r.events % mark_every == 0 then mark_event(r) end
end

-- delete_events deletes the event that a field of the request names, and those before it. It
-- reports whether it is done; if not, the field says where to go on.
local function delete_events(r, field)
  local id, bytes = r[field] or '', 0
  while id ~= '' and (bytes < 10000 or not has_read_enough()) do -- the request alone may be enough
    local event = call('XRANGE', key.events, id, id)[1]
    call('XDEL', key.events, id)
    local size = event and size_of_event(event[2][16], event[2][18]) or 0
    id, bytes = event and event[2][2] or '', bytes + size
    count_read(size + 2000)
  end
  count_bytes(r, -bytes)
  save(r, { [field] = (id ~= '' or field == 'last') and id })
  return id == ''
end

-- count_signal counts a flag or a round against its environment's rate, and refuses one too many.
local function count_signal(e)
  local limit, second = setting('signal_rate', e.template), format_int(math.floor(now / 1000))
  load_fields(e, e.key, { 'signals', 'signals_in' })
  local count = e.signals_in == second and tonumber(e.signals) or 0
  if limit > 0 and count >= limit then
    return refuse('limit', 'the environment is at its signal_rate of ' .. limit .. ' flags and rounds a second')
  end
  save(e, { signals = count + 1, signals_in = second })
end

local function refuse_move(from, to)
  return refuse('invalid', 'a request cannot go from "' .. (from or '') .. '" to "' .. (to or '') .. '"')
end

-- move_request changes a request's state and says so in an event of the same name. Its
-- check is a backstop: Redis does not undo what a script has written, so one that
-- takes a state from its caller checks that before it writes anything.
local function move_request(r, state, fields, raw)
  local is_new = not r.state and state == 'waiting'
  if not is_new and not is_move(r.state, state) then error(refuse_move(r.state, state)) end
  if r.state and r.state ~= 'waiting' then call('ZREM', key.in_state(r.state), r.id) end
  if r.state == 'starting' then call('SREM', key.running, r.id) end
  if state ~= 'waiting' then call('ZADD', key.in_state(state), r.arrival, r.id) end
  save(r, { state = state })
  if r.parent then mark_member(r, mark_of_state(state)) end
  emit_event(r, state, encode_object(fields, raw))
end

local longest_inbox = 1000

-- post_message leaves a message for an environment's worker.
local function post_message(id, message)
  if call('LLEN', key.inbox(id)) >= longest_inbox then return false end
  call('RPUSH', key.inbox(id), message)
  alert_worker(id)
  return true
end

local function tell_dependants(r)
  for _, member in ipairs(sorted_members(key.dependants(r.id))) do
    local id, stage = string.match(member, '^(.-):(.*)$')
    local env = call('HGET', key.request(id), 'environment')
    if env then post_message(env, encode_object({ stage = stage, type = 'changed', detail = r.name or r.id })) end
  end
end
