-- Retracts a revision and moves its tags to a replacement. With none given,
-- that is the nearest usable revision before it, or else after it. If there is
-- none at all, the tags stay, and requests by them are told the reason.
--
-- ARGV  2 the revision, 3 the reason, 4 the replacement, or 0
-- Returns {"ok", entry} or {"unusable", ""}.
local revision, replacement = tonumber(ARGV[2]), tonumber(ARGV[4])

local function nearest(last, step)
  for other = revision + step, last, step do
    if usable(other) then
      return other
    end
  end
end

if replacement == 0 then
  replacement = nearest(1, -1) or nearest(tonumber(redis.call('HGET', index, 'head')), 1)
elseif replacement == revision or not usable(replacement) then
  return { 'unusable', '' }
end

redis.call('HSET', index, 'retracted:' .. revision, ARGV[3])
local entry = record({ revision = revision, replacement = replacement })
local fields = redis.call('HGETALL', index)
for i = 1, #fields, 2 do
  local tag = string.match(fields[i], '^tag:(.*)$')
  if replacement and tag and fields[i + 1] == ARGV[2] then
    redis.call('HSET', index, fields[i], replacement)
    record({ action = 'tag', tag = tag, revision = replacement, from = revision })
  end
end
return { 'ok', entry }
