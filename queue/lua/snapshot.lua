--use events lanes summary
-- Reads what one admission cycle needs, and parks the lanes of owners at their limit.
-- arg: shapes, offset, heads.
local parking_budget = 500

local function heads_of(shape)
  local heads, rank, template = {}, 0, nil
  while #heads < arg.heads do
    local head = call('ZRANGE', key.heads(shape), rank, rank, 'WITHSCORES')
    if not head[1] then break end
    local r = request(id_at(head[1]))
    if not at_limit('owner_live', r.owner) then
      heads[#heads + 1], template, rank = flatten(r), r.template, rank + 1
    elseif parking_budget > 0 then
      parking_budget = parking_budget - 1
      call('ZREM', key.heads(shape), head[1])
      call('ZADD', key.parked(r.owner), head[2], shape)
      call('SADD', key.parked_owners, r.owner)
      rank_shape(shape)
    else
      wake('list')
      break
    end
  end
  return heads, template
end

local shapes, live = {}, {}
for _, shape in ipairs(call('ZRANGE', key.shapes, arg.offset, arg.offset + arg.shapes - 1)) do
  local heads, template = heads_of(shape)
  if #heads > 0 then
    shapes[#shapes + 1] = { shape, call('HGET', key.notes, shape) or '', call('HGET', key.memos, shape) or '', heads }
    live[#live + 1], live[#live + 2] = template, call('HGET', key.counts, 'template_live:' .. template) or '0'
  end
end

local building = {}
for i, id in ipairs(call('SMEMBERS', key.building)) do building[i] = summary(id) end

return { now, service_time(), call('ZCARD', key.in_state('starting')), call('ZCARD', key.shapes),
  call('SCARD', key.warm), call('HGETALL', key.settings), live, shapes, building }
