-- What every registry script begins with.
--
-- KEYS: entries, index, expiry, changes, usage
--
-- A subject is "OWNER/KEY", both escaped; OWNER is empty for a shared key. A
-- record is "UPDATED EXPIRES CHARGED RANK VALUE": two times in milliseconds
-- (0 for never), 1 if it counts against its owner's quota, the value's place
-- in the index ("-" for none), and the JSON, which Lua never parses.
--
-- Gives: entries, index, expiry, usage, now, fields, owner_of, pointers,
--   paths_under, announce, latest, erase, live
local entries, index, expiry, changes, usage = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function fields(record)
  local expires, charged, rank, value = string.match(record, '^%d+ (%d+) (%d) (%S+) (.*)$')
  return { expires = tonumber(expires), charged = charged == '1', rank = rank, value = value }
end

local function owner_of(subject)
  return string.match(subject, '^[^/]*')
end

-- The members of the index that point to an entry; index.go reads them.
local function pointers(subject, path, rank)
  local owner = owner_of(subject)
  local list = { 'k ' .. subject .. ' ' .. path .. '/' }
  for _, scope in ipairs(owner == '' and { '/' } or { '*', owner }) do
    list[#list + 1] = 'p ' .. scope .. ' ' .. path .. '/ ' .. subject
    if rank ~= '-' then
      list[#list + 1] = 'v ' .. scope .. ' ' .. path .. ' ' .. rank .. ' ' .. subject
    end
  end
  return list
end

-- The paths of a subject's entries at or below a prefix.
local function paths_under(subject, prefix)
  local head = 'k ' .. subject .. ' '
  local from = prefix == '' and head or head .. prefix .. '/'
  local paths = redis.call('ZRANGEBYLEX', index, '[' .. from, '(' .. from .. '\255')
  for i, pointer in ipairs(paths) do
    paths[i] = string.sub(pointer, #head + 1, -2)
  end
  return paths
end

local function announce(kind, id, record)
  redis.call('XADD', changes, 'MAXLEN', '~', 10000, '0-*', 'type', kind, 'id', id, 'record', record)
end

local function latest()
  local last = redis.call('XREVRANGE', changes, '+', '-', 'COUNT', 1)[1]
  return last and tonumber(string.sub(last[1], 3)) or 0
end

local function erase(subject, path, record)
  local id, old = subject .. ' ' .. path, fields(record)
  redis.call('ZREM', index, unpack(pointers(subject, path, old.rank)))
  redis.call('ZREM', expiry, id)
  redis.call('HDEL', entries, id)
  if old.charged and redis.call('HINCRBY', usage, owner_of(subject), -1) <= 0 then
    redis.call('HDEL', usage, owner_of(subject))
  end
end

-- The record of a live entry. One whose time is up is expired on the spot, so
-- that a watch sees its end before whatever replaces it.
local function live(subject, path)
  local record = redis.call('HGET', entries, subject .. ' ' .. path)
  if not record then
    return nil
  end
  local expires = fields(record).expires
  if expires == 0 or expires > now then
    return record
  end
  erase(subject, path, record)
  announce('expired', subject .. ' ' .. path, record)
  return nil
end

