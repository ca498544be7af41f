-- Points a tag at a revision, or removes it.
--
-- ARGV  2 the tag, 3 the revision, or 0 to remove the tag,
--       4 for a removal, the revision that it must point at, or 0
-- Returns {"ok", entry}, {"unusable", ""}, {"missing", ""} or {"moved", its revision}.
local field, revision = 'tag:' .. ARGV[2], tonumber(ARGV[3])
local from = tonumber(redis.call('HGET', index, field) or 0)

if revision == 0 then
  if from == 0 then
    return { 'missing', '' }
  elseif ARGV[4] ~= '0' and tonumber(ARGV[4]) ~= from then
    return { 'moved', tostring(from) }
  end
  redis.call('HDEL', index, field)
elseif usable(revision) then
  redis.call('HSET', index, field, revision)
else
  return { 'unusable', '' }
end
return { 'ok', record({ revision = revision, from = from }) }
