-- What each owner has stored in Redis, ended requests included, and the limit on that.
--
-- Gives: count_bytes, check_storage

local megabyte = 2 ^ 20

-- count_bytes adds to what a request, and so its owner, is taken to store.
local function count_bytes(r, bytes)
  bytes = math.max(bytes, -(tonumber(r.bytes) or 0)) -- an earlier release counted nothing
  if bytes == 0 then return end
  r.bytes = call('HINCRBY', r.key, 'bytes', format_int(bytes))
  if call('HINCRBY', key.stored, r.owner, format_int(bytes)) <= 0 then call('HDEL', key.stored, r.owner) end
end

-- check_storage says why an owner may not store so many more bytes, or gives nil. Where Redis
-- has a maxmemory, nobody may have more than is still free, which always leaves some for the others.
local function check_storage(owner, bytes)
  local limit = setting('owner_mb', owner) * megabyte
  local stored = tonumber(call('HGET', key.stored, owner)) or 0
  if limit == 0 or stored + bytes <= megabyte then return nil end
  local free = tonumber(call('HGET', key.meta, 'free')) or math.huge
  local bound = stored + bytes > limit and 'the owner_mb of ' .. limit / megabyte
    or stored > megabyte and stored + bytes > free and 'its share of what Redis has free'
  return bound and string.format('owner "%s" has %.1f MB stored, and %.0f KB more would be over %s. A request counts until %.0f s '
    .. 'after it has ended, so send smaller inputs, or ask an operator to raise owner_mb or lower keep_ended',
    owner, stored / megabyte, math.ceil(bytes / 1024), bound, setting('keep_ended') / 1000) or nil
end
