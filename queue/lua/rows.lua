-- Stores some rows of an array that is about to be submitted. They expire unless it is.
--
-- Arguments: id, owner; from, the index of the first; bytes, what the owner must have room for; or
--   drop, to remove them all. ARGV[2] and on are the rows.
-- Reply: 1.
-- Refusals: limit if the owner has stored too much; stale if earlier rows have been lost.
-- Needs: storage

local rows = key.rows(arg.id)
if arg.drop then
  if call('EXISTS', key.request(arg.id)) == 0 then call('UNLINK', rows) end
  return 1
end
local stored = call('LLEN', rows)
if stored > arg.from then return 1 end -- the reply was lost
if stored < arg.from then return refuse('stale', 'Redis lost part of the array while it was being stored; send it again') end
local full = check_storage(arg.owner, arg.bytes)
if full then return refuse('limit', full) end
call('RPUSH', rows, unpack(ARGV, 2))
call('EXPIRE', rows, 120)
return 1
