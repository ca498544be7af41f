-- Adds the next revision.
--
-- ARGV  2 the template's name, 3 the revision that must be the highest, or "",
--       4 the digest and imports, 5 the files, 6 a token for this push
-- Returns {"ok", entry}, {"conflict", the highest revision} or {"archived", the reason}.
local head = tonumber(redis.call('HGET', index, 'head') or 0)

-- A call that is sent again after a lost reply must not add two revisions.
local done = log .. ':' .. ARGV[6]
local earlier = redis.call('GET', done)
if earlier then
  return { 'ok', earlier }
end
local archived = redis.call('HGET', index, 'archived')
if archived then
  return { 'archived', archived }
end
if ARGV[3] ~= '' and tonumber(ARGV[3]) ~= head then
  return { 'conflict', tostring(head) }
end

local revision = head + 1
local entry = record({ revision = revision })
redis.call('HSET', index, 'head', revision, 'tag:latest', revision, 'revision:' .. revision, ARGV[4])
redis.call('HSET', files, revision, ARGV[5])
redis.call('HSET', pushes, revision, entry)
redis.call('SADD', names, ARGV[2])
redis.call('SET', done, entry, 'EX', 120)
return { 'ok', entry }
