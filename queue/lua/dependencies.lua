-- Lists who depends on one request, or on any.
--
-- Arguments: on, or none.
-- Reply: a list of {on, request, stage}.
-- Refusals: none.

local edges = {}
for _, on in ipairs(arg.on and { arg.on } or call('SMEMBERS', key.shared)) do
  for _, member in ipairs(call('SMEMBERS', key.dependants(on))) do
    local id, stage = string.match(member, '^(.-):(.*)$')
    edges[#edges + 1] = { 'on', on, 'request', id, 'stage', stage }
  end
end
return edges
