-- What every script needs: its arguments, the time, settings and records.
local call = redis.call
local arg = cjson.decode(ARGV[1])

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Lua would write a large number with too few digits.
local function int(n) return string.format('%.0f', n) end

local function refuse(code, message) return redis.error_reply('USHER ' .. code .. ' ' .. message) end

-- No script touches what a newer release has stored.
local stored_format = tonumber(call('HGET', key.meta, 'format')) or 0
if stored_format > format then
  return refuse('format', 'Redis holds format ' .. stored_format .. ', written by a newer Usher; this one reads up to format ' .. format)
end

-- A gap this long between ticks means that Redis or every replica was away.
local longest_tick = 2000

-- service_time is the time less all outages.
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

local function count(name, subject, by)
  local field = name .. ':' .. subject
  if call('HINCRBY', key.counts, field, by) <= 0 then call('HDEL', key.counts, field) end
end

-- at_limit gives "N of M" if the subject may have no more.
local function at_limit(name, subject)
  local limit = setting(name, subject)
  if limit == 0 then return nil end
  local used = tonumber(call('HGET', key.counts, name .. ':' .. subject)) or 0
  return used >= limit and (used .. ' of ' .. limit) or nil
end

local function paused(template)
  if setting('paused') == 1 then return 'the waiting list is paused' end
  if setting('paused', template) == 1 then return 'template "' .. template .. '" is paused' end
end

-- barred says which rule, if any, keeps a request from being admitted.
local function barred(r)
  local owner = at_limit('owner_live', r.owner)
  local template = at_limit('template_live', r.template)
  return paused(r.template)
    or owner and ('owner is at ' .. owner)
    or template and ('template "' .. r.template .. '" is at ' .. template)
end

local function load(hash, id)
  local flat = call('HGETALL', hash)
  if #flat == 0 then return nil end
  local record = { id = id, key = hash }
  for i = 1, #flat, 2 do record[flat[i]] = flat[i + 1] end
  return record
end

-- flatten makes a reply of a record.
local function flatten(record)
  local flat = {}
  for name, value in pairs(record) do
    if value then flat[#flat + 1], flat[#flat + 2] = name, type(value) == 'number' and int(value) or value end
  end
  return flat
end

-- pick adds some fields of a hash to a record.
local function pick(record, hash, names)
  for i, value in ipairs(call('HMGET', hash, unpack(names))) do record[names[i]] = value or nil end
  return record
end

local function request(id) return id and load(key.request(id), id) end

-- environment leaves out the large fields, which only the worker reads.
local function environment(id)
  if not id then return nil end
  local e = pick({ id = id, key = key.environment(id) }, key.environment(id), { 'template', 'request', 'pool',
    'lease', 'version', 'commit', 'secret', 'round', 'complete', 'outputs', 'idle', 'warn', 'max', 'stop', 'jobs', 'pending' })
  return e.template and e
end

-- save writes fields of a record. False deletes one.
local function save(record, fields)
  local set, unset = {}, {}
  for name, value in pairs(fields) do
    if type(value) == 'number' then value = int(value) end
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

local function wake(topic) call('PUBLISH', key.wake, topic) end

-- alert tells an environment's worker to look again. If the hint is lost, the
-- worker sees the counter rise when it next renews its lease.
local function alert(id)
  call('HINCRBY', key.environment(id), 'news', 1)
  wake('environment:' .. id)
end

-- overrule alerts the worker and refuses whatever it decided before it looks.
local function overrule(id)
  call('HINCRBY', key.environment(id), 'version', 1)
  alert(id)
end

-- A place is a request's ID after its arrival number, so that equal scores
-- sort by arrival.
local function place(r) return string.format('%010x', r.arrival) .. r.id end
local function id_at(a_place) return string.sub(a_place, 11) end

local function ended(r) return r.state == 'released' or r.state == 'completed' or r.state == 'failed' end
local function ending(r) return ended(r) or (r.state == 'stopping' and r.outcome ~= 'waiting') end

local function no_request(id) return refuse('not_found', 'there is no request "' .. id .. '"') end

local function holds_role(role, token) return call('GET', key.role(role)) == token end
local function not_admitter() return refuse('lease_lost', 'this replica is no longer the admitter') end

local function holds_lease(e, token)
  return e and e.lease == token and (tonumber(call('ZSCORE', key.leases, e.id)) or 0) > now
end
local function lease_lost() return refuse('lease_lost', 'this replica no longer holds the environment') end
