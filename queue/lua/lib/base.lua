-- What every script needs: its arguments, the time, settings and records.
--
-- ARGV[1] is one JSON object, the table arg. Any script takes `now` in it, and may
-- refuse with `format`. Times and durations are in milliseconds. A record is a
-- hash as a table, with its id and key; r is a request's and e an environment's.
-- script.go puts format, defaults, usage_spans and is_move before this file.
--
-- Gives: call, arg, now, format_int, refuse, longest_tick, service_time, setting, add_to_count,
--   at_limit, count_waiting, count_starting, why_paused, find_barring_rule, sorted_members, count_read,
--   has_read_enough, start_reading_anew, flatten, load_fields, load_request, load_environment, save, wake,
--   log_change, alert_worker, overrule_worker, place_of, id_at, has_ended, is_ending, refuse_no_request,
--   holds_role, refuse_not_admitter, holds_lease, refuse_lease_lost, teams_version, is_regrouping

local call = redis.call
local arg = cjson.decode(ARGV[1])

local time = call('TIME')
-- Only the simulation gives a time of its own.
local now = arg.now or time[1] * 1000 + math.floor(time[2] / 1000)

-- Lua would write a large number with too few digits.
local function format_int(n) return string.format('%.0f', n) end

-- refuse makes the reply for which errors.go has an error by the same code.
local function refuse(code, message) return redis.error_reply('USHER ' .. code .. ' ' .. message) end

-- teams_version is false while there are no teams.
local stored_format, teams_version, is_regrouping = unpack(call('HMGET', key.meta, 'format', 'teams', 'regroup'))
-- No script touches what a newer release has stored.
if (tonumber(stored_format) or 0) > format then
  return refuse('format', 'Redis holds format ' .. stored_format .. ', written by a newer Usher; this one reads up to format ' .. format)
end

-- A gap this long between ticks means that Redis was away, or that no replica could work.
local longest_tick = 2000

-- service_time is the service clock: the time less all outages. max_wait and idle time run on it.
local function service_time()
  local clock = call('HMGET', key.meta, 'tick', 'lost')
  local gap = now - (tonumber(clock[1]) or now)
  return now - (tonumber(clock[2]) or 0) - (gap > longest_tick and gap or 0)
end

-- setting is the subject's own value, or else the common one, or the default.
local function setting(name, subject)
  local values = call('HMGET', key.settings, name .. ':' .. (subject or ''), name)
  return tonumber(values[1] or values[2]) or defaults[name]
end

-- add_to_count changes the number that one of a subject's limits is checked against.
local function add_to_count(name, subject, by)
  local field = name .. ':' .. subject
  if call('HINCRBY', key.counts, field, by) <= 0 then call('HDEL', key.counts, field) end
end

-- count_incoming counts the live requests that are changing to a template, and forgets those that no longer are.
local function count_incoming(template)
  local count, target = 0, '"template":' .. cjson.encode(template)
  for _, id in ipairs(call('SMEMBERS', key.incoming(template))) do
    local r = call('HMGET', key.request(id), 'template', 'queued', 'changing')
    if r[1] ~= template and (string.find(r[2] or '', target, 1, true) or string.find(r[3] or '', target, 1, true)) then
      count = count + 1
    else
      call('SREM', key.incoming(template), id)
    end
  end
  return count
end

-- at_limit gives "N of M" if the subject may not have one more, or so many more.
local function at_limit(name, subject, more)
  local limit = setting(name, subject)
  if limit == 0 then return nil end
  local counts = call('HMGET', key.counts, name .. ':' .. subject, 'behind_' .. name .. ':' .. subject)
  local used = (tonumber(counts[1]) or 0) + (tonumber(counts[2]) or 0)
  if name == 'template_live' then used = used + count_incoming(subject) end
  return used + (more or 1) > limit and (used .. ' of ' .. limit) or nil
end

-- count_waiting includes the members of arrays that are not on the list yet.
local function count_waiting() return call('ZCARD', key.waiting) + (call('HGET', key.counts, 'behind:') or 0) end

-- count_starting is what max_starting is checked against.
local function count_starting() return call('ZCARD', key.in_state('starting')) - call('SCARD', key.running) end

local function why_paused(template)
  if setting('paused') == 1 then return 'the waiting list is paused' end
  if setting('paused', template) == 1 then return 'template "' .. template .. '" is paused' end
end

-- find_barring_rule says which rule, if any, keeps a request from being admitted.
local function find_barring_rule(r)
  local owner = at_limit('owner_live', r.owner)
  local template = at_limit('template_live', r.template)
  return why_paused(r.template)
    or owner and ('owner is at ' .. owner)
    or template and ('template "' .. r.template .. '" is at ' .. template)
end

-- sorted_members lists a set in an order that, unlike Redis's own, is always the same.
local function sorted_members(set)
  local members = call('SMEMBERS', set)
  table.sort(members)
  return members
end

-- Redis serves nobody else while a script runs, so one that loops over records
-- stops once it has read enough bytes, and leaves the rest to its next call.
local bytes_read = 0
local function count_read(bytes) bytes_read = bytes_read + bytes end
local function has_read_enough(most) return bytes_read >= (most or 1000000) end
local function start_reading_anew() bytes_read = 0 end

local function load_hash(hash, id)
  local flat = call('HGETALL', hash)
  if #flat == 0 then return nil end
  local record = { id = id, key = hash }
  for i = 1, #flat, 2 do record[flat[i]], bytes_read = flat[i + 1], bytes_read + #flat[i + 1] end
  return record
end

-- flatten makes a reply of a record: its names and values in turn, all as text.
local function flatten(record)
  local flat = {}
  for name, value in pairs(record) do
    if value then flat[#flat + 1], flat[#flat + 2] = name, type(value) == 'number' and format_int(value) or value end
  end
  return flat
end

-- load_fields adds some fields of a hash to a record.
local function load_fields(record, hash, names)
  for i, value in ipairs(call('HMGET', hash, unpack(names))) do
    record[names[i]], bytes_read = value or nil, bytes_read + (value and #value or 0)
  end
  return record
end

local function load_request(id) return id and load_hash(key.request(id), id) end

-- load_environment leaves out the large fields, which only the worker reads.
local function load_environment(id)
  if not id then return nil end
  local e = load_fields({ id = id, key = key.environment(id) }, key.environment(id), { 'template', 'request', 'pool',
    'lease', 'version', 'commit', 'secret', 'round', 'complete', 'outputs', 'idle', 'warn', 'max', 'stop', 'jobs', 'pending', 'ran',
    'finished', 'charged', 'sleeps', 'slept', 'shelved', 'uncounted' })
  return e.template and e
end

-- save writes fields of a record. False deletes one.
local function save(record, fields)
  local set, unset = {}, {}
  for name, value in pairs(fields) do
    if type(value) == 'number' then value = format_int(value) end
    if value then
      set[#set + 1], set[#set + 2] = name, value
    else
      unset[#unset + 1] = name
    end
    record[name] = value or nil
  end
  if #set > 0 then call('HSET', record.key, unpack(set)) end
  if #unset > 0 then call('HDEL', record.key, unpack(unset)) end
end

-- wake publishes a hint to every replica.
local function wake(topic) call('PUBLISH', key.wake, topic) end

-- log_change tells those who keep a copy of the 'shapes' or the 'environments' to read one of them again.
local function log_change(kind, name) call('XADD', key.changed(kind), 'MAXLEN', '~', 20000, '*', 'name', name) end

-- alert_worker tells an environment's worker to look again. If the hint is lost, the
-- worker sees the counter rise when it next renews its lease.
local function alert_worker(id)
  call('HINCRBY', key.environment(id), 'news', 1)
  wake('environment:' .. id)
end

-- overrule_worker alerts the worker, and makes its commits stale until it has read again.
local function overrule_worker(id)
  call('HINCRBY', key.environment(id), 'version', 1)
  alert_worker(id)
end

-- A place is a request's ID after its arrival number, so that equal scores
-- sort by arrival.
local function place_of(r) return string.format('%010x', r.arrival) .. r.id end
local function id_at(a_place) return string.sub(a_place, 11) end

local function has_ended(r) return r.state == 'released' or r.state == 'completed' or r.state == 'failed' end
-- A request is ending once it cannot come back but by a retry.
local function is_ending(r) return has_ended(r) or (r.state == 'stopping' and r.outcome ~= 'waiting' and r.outcome ~= 'asleep') end

local function refuse_no_request(id) return refuse('not_found', 'there is no request "' .. id .. '"') end

local function holds_role(role, token) return call('GET', key.role(role)) == token end
local function refuse_not_admitter() return refuse('lease_lost', 'this replica is no longer the admitter') end

local function holds_lease(e, token)
  return e and e.lease == token and (tonumber(call('ZSCORE', key.leases, e.id)) or 0) > now
end
local function refuse_lease_lost() return refuse('lease_lost', 'this replica no longer holds the environment') end
