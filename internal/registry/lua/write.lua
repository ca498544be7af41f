-- Changes one subject: sets the given entries and removes the others under the
-- given prefixes, all or nothing.
--
-- ARGV: subject, mode, quota, number of prefixes, the prefixes, and for each
--       entry its path, time to live in milliseconds, rank and value.
-- mode: "write" renews an entry that is unchanged; "mirror" leaves it alone,
--       charges no quota, and removes nothing that an owner wrote.
-- Returns {now, entries removed, latest change}, or {} if over the quota.
local subject, mirror, quota = ARGV[1], ARGV[2] == 'mirror', tonumber(ARGV[3])
local first = 5 + tonumber(ARGV[4])
local owner = owner_of(subject)
local charged = owner ~= '' and not mirror

local wanted, added = {}, 0
for i = first, #ARGV, 4 do
  if not wanted[ARGV[i]] and not live(subject, ARGV[i]) then
    added = added + 1
  end
  wanted[ARGV[i]] = true
end
if charged and added > 0 and (redis.call('HGET', usage, owner) or 0) + added > quota then
  return {}
end

local removed = 0
for i = 5, first - 1 do
  for _, path in ipairs(paths_under(subject, ARGV[i])) do
    local record = not wanted[path] and live(subject, path)
    if record and not (mirror and fields(record).charged) then
      erase(subject, path, record)
      announce('removed', subject .. ' ' .. path, record)
      removed = removed + 1
    end
  end
end

local function insert(path, ttl, rank, value)
  local id, expires = subject .. ' ' .. path, ttl > 0 and now + ttl or 0
  local record = string.format('%.0f %.0f %d ', now, expires, charged and 1 or 0) .. rank .. ' ' .. value
  redis.call('HSET', entries, id, record)
  for _, pointer in ipairs(pointers(subject, path, rank)) do
    redis.call('ZADD', index, 0, pointer)
  end
  if expires > 0 then
    redis.call('ZADD', expiry, expires, id)
  end
  if charged then
    redis.call('HINCRBY', usage, owner, 1)
  end
  return record
end

for i = first, #ARGV, 4 do
  local path, value = ARGV[i], ARGV[i + 3]
  local old = live(subject, path)
  local same = old and fields(old).value == value
  if not (same and mirror) then
    if old then
      erase(subject, path, old)
    end
    announce(same and 'renewed' or 'set', subject .. ' ' .. path, insert(path, tonumber(ARGV[i + 1]), ARGV[i + 2], value))
  end
end

return { now, removed, latest() }
