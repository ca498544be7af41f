-- Returns who depends on one request, or on any, each as ON:REQUEST:STAGE.
-- arg: on.
local edges = {}
for _, on in ipairs(arg.on and { arg.on } or call('SMEMBERS', key.shared)) do
  for _, member in ipairs(call('SMEMBERS', key.dependants(on))) do edges[#edges + 1] = on .. ':' .. member end
end
return edges
