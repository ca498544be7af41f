-- Points a tag at a revision, or removes it.
--
-- ARGV  2 the tag, 3 the revision, or 0 to remove the tag
-- Returns {"ok", entry}, {"unusable", ""} or {"missing", ""}.
local field, revision = 'tag:' .. ARGV[2], tonumber(ARGV[3])
local from = tonumber(redis.call('HGET', index, field) or 0)

if revision == 0 then
  if redis.call('HDEL', index, field) == 0 then
    return { 'missing', '' }
  end
elseif usable(revision) then
  redis.call('HSET', index, field, revision)
else
  return { 'unusable', '' }
end
return { 'ok', record({ revision = revision, from = from }) }
