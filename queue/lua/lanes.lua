-- Counts the requests in the lanes of some shapes, with the members of arrays that are next in them.
--
-- Arguments: names; most, how many lanes of each.
-- Reply: a list of {shape, owner, count}.
-- Refusals: none.

local lanes = {}
for _, shape in ipairs(arg.names) do
  for _, place in ipairs(call('ZRANGE', key.heads(shape), 0, arg.most - 1)) do
    local owner, parent = unpack(call('HMGET', key.request(id_at(place)), 'owner', 'parent'))
    local count = call('ZCARD', key.lane(shape, owner))
    if parent and not lanes[parent] then
      local a = call('HMGET', key.request(parent), 'members_behind', 'max_running', 'members_waiting', 'members_running')
      count, lanes[parent] = count + math.max(math.min(a[1] or 0, (a[2] or math.huge) - (a[3] or 0) - (a[4] or 0)), 0), true
    end
    lanes[#lanes + 1] = { 'shape', shape, 'owner', owner, 'count', count }
  end
end
return lanes
