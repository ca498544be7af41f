-- Resolves a reference and, depth first, the imports of what it names, so that
-- all the tags are read at one instant.
--
-- KEYS  1 the set of names, 2 the prefix of each template's index. That is no key,
--       so a Cluster refuses the call while it moves the slot
-- ARGV  1 "name:revision-or-tag", 2 the most references to follow
-- Returns five values for each reference: the reference, its revision (0 if
-- there is none), the digest of its files, "retracted", "archived" or "", and why.
local found, seen, left = {}, {}, tonumber(ARGV[2])

local function resolve(ref)
  left = left - 1
  local name, version = string.match(ref, '^([^:]*):(.*)$')
  local index = KEYS[2] .. name
  if not string.match(version, '^%d') then
    version = redis.call('HGET', index, 'tag:' .. version) or '0'
  end
  local fields = redis.call('HMGET', index, 'revision:' .. version, 'retracted:' .. version, 'archived')
  local words = string.gmatch(fields[1] or '', '%S+')
  local standing = fields[2] and 'retracted' or fields[3] and 'archived' or ''
  for _, value in ipairs({ ref, fields[1] and version or '0', words() or '', standing, fields[2] or fields[3] or '' }) do
    found[#found + 1] = value
  end
  for import in words do
    if not seen[import] and left > 0 then
      seen[import] = true
      resolve(import)
    end
  end
end

resolve(ARGV[1])
return found
