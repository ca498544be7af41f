-- Finds a request by ID, or by name.
--
-- Arguments: ref; owner, whose names are tried; any_owner, to try the others' too.
-- Reply: its view.
-- Refusals: not_found; conflict if several owners have the name.
-- Needs: members, view

local r = load_any_request(arg.ref) or load_request(arg.owner and call('HGET', key.name(arg.ref), arg.owner))
if r then return view_of(r) end
if not arg.any_owner then return refuse_no_request(arg.ref) end

local ambiguous = refuse('conflict', 'several owners have a request named "' .. arg.ref .. '"; use its ID')
if call('HLEN', key.name(arg.ref)) > 100 then return ambiguous end
for _, id in ipairs(call('HVALS', key.name(arg.ref))) do
  local other = load_request(id)
  if r and not is_ending(r) and not is_ending(other) then return ambiguous end
  if not r or (is_ending(r) and (not is_ending(other) or tonumber(other.arrival) > tonumber(r.arrival))) then r = other end
end
return r and view_of(r) or refuse_no_request(arg.ref)
