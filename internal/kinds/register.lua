-- Records a module, unless its kind or its secret is another's.
--
-- KEYS: the hash of modules
-- ARGV: kind, URL, secret, "1" to take the kind over, the registration
-- Returns {"ok"}, {"kind", the URL that has it} or {"secret", the kind that has it}.
local kind, url, secret, replace, registration = unpack(ARGV)

local stored = redis.call('HGETALL', KEYS[1])
for i = 1, #stored, 2 do
  local other = cjson.decode(stored[i + 1])
  if stored[i] ~= kind then
    if other.secret == secret then
      return { 'secret', stored[i] }
    end
  elseif other.url ~= url and replace ~= '1' then
    return { 'kind', other.url }
  end
end

redis.call('HSET', KEYS[1], kind, registration)
return { 'ok' }
