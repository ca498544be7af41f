-- The start of every script that writes.
--
-- KEYS  1 the template's index, 2 its log, 3 its pushes, 4 its files,
--       5 the set of names
-- ARGV  1 the log entry as JSON, to which the script adds what only it knows
-- Gives: index, log, pushes, files, names, record, usable
local index, log, pushes, files, names = unpack(KEYS)

-- record appends the entry, with further fields, to the log and returns it.
local function record(fields)
  local entry = cjson.decode(ARGV[1])
  for key, value in pairs(fields) do
    entry[key] = value
  end
  local now = redis.call('TIME')
  entry.unix_ms = now[1] .. string.format('%03d', math.floor(now[2] / 1000))
  local encoded = cjson.encode(entry)
  redis.call('LPUSH', log, encoded)
  return encoded
end

local function usable(revision)
  return redis.call('HEXISTS', index, 'revision:' .. revision) == 1
    and redis.call('HEXISTS', index, 'retracted:' .. revision) == 0
end

