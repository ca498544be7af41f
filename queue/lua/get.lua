--use events lanes view
-- Finds a request by ID, or by name.
-- arg: ref; owner, whose names are tried; any_owner, to try the others' too.
local r = request(arg.ref) or request(arg.owner and call('HGET', key.name(arg.ref), arg.owner))
if r then return view(r) end
if not arg.any_owner then return no_request(arg.ref) end

local ambiguous = refuse('conflict', 'several owners have a request named "' .. arg.ref .. '"; use its ID')
if call('HLEN', key.name(arg.ref)) > 100 then return ambiguous end
for _, id in ipairs(call('HVALS', key.name(arg.ref))) do
  local other = request(id)
  if r and not ending(r) and not ending(other) then return ambiguous end
  if not r or (ending(r) and (not ending(other) or tonumber(other.arrival) > tonumber(r.arrival))) then r = other end
end
return r and view(r) or no_request(arg.ref)
