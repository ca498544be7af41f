-- The records of volumes.
--
-- KEYS: volumes (hash: family to record), volumes:due (sorted set: families, by when they need tending).
-- Beside them are volumes:owners (sorted set: OWNER\0FAMILY) and volumes:uses (hash: use to family).
-- ARGV[1] is a JSON object with "do", that step's arguments and, in a simulation, "now".
-- Reply: the time in ms, and then what the step gives.
local records, due = KEYS[1], KEYS[2]
local owners, uses = records .. ':owners', records .. ':uses'
local arg = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = arg.now or time[1] * 1000 + math.floor(time[2] / 1000)
local reply = { string.format('%d', now) }

local function give(text) reply[#reply + 1] = text end
local function give_record(family) give(redis.call('HGET', records, family) or '') end

-- A full Redis lets a script go on that has written already, and a request must be able to end then too.
local function go_on_when_full() redis.call('HDEL', records, '') end

local steps = {}

-- read gives a record for each of arg.wanted: the one that its use holds, or else its family's.
function steps.read()
  for _, wanted in ipairs(arg.wanted) do give_record(redis.call('HGET', uses, wanted.use) or wanted.family) end
end

-- write replaces the record ARGV[2] with ARGV[3], either of which may be empty. It gives "1" if it did.
function steps.write()
  if (redis.call('HGET', records, arg.family) or '') ~= ARGV[2] then return end
  go_on_when_full()
  for _, use in ipairs(arg.dropped or {}) do redis.call('HDEL', uses, use) end
  for _, use in ipairs(arg.added or {}) do redis.call('HSET', uses, use, arg.family) end
  if arg.due then redis.call('ZADD', due, arg.due, arg.family) else redis.call('ZREM', due, arg.family) end
  if ARGV[3] == '' then
    redis.call('HDEL', records, arg.family)
    redis.call('ZREM', owners, ARGV[4])
  else
    redis.call('HSET', records, arg.family, ARGV[3])
    redis.call('ZADD', owners, 0, ARGV[4])
  end
  give('1')
end

-- take gives the first time that is due, and if that has come its record, which it hides for arg.hide ms.
function steps.take()
  local first = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')
  if not first[1] then return end
  give(string.format('%d', first[2]))
  if tonumber(first[2]) > now then return end
  go_on_when_full()
  redis.call('ZADD', due, string.format('%d', now + arg.hide), first[1])
  give_record(first[1])
end

-- list gives up to arg.limit records, from the range ARGV[2] to ARGV[3] of the owners' index.
function steps.list()
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', owners, ARGV[2], ARGV[3], 'LIMIT', 0, arg.limit)) do
    give_record(string.match(entry, '[^%z]*$'))
  end
end

steps[arg['do']]()
return reply
