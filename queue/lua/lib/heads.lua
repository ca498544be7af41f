-- Waiting requests as admission sees them.
--
-- Needs: when_full, lanes
-- Gives: load_brief, list_heads

local longest_brief = 2048

-- load_brief leaves out a request's inputs and labels if they are large, and whatever else
-- has no bearing on its admission.
local function load_brief(id)
  local names = { 'owner', 'template', 'revision', 'pins', 'shape', 'name', 'score', 'arrival', 'since', 'approved',
    'hold', 'changes', 'ttl', 'time_limit', 'not_before', 'priority', 'line', 'room', 'dormant', 'occasion' }
  local hash = key.request(id)
  if call('HSTRLEN', hash, 'inputs') + call('HSTRLEN', hash, 'labels') <= longest_brief then
    names[#names + 1], names[#names + 2] = 'inputs', 'labels'
  end
  return load_fields({ id = id }, hash, names)
end

local parking_budget = 200

-- list_heads gives the heads of a shape's best lanes, and the score of the next if there is one.
-- On the way it parks the lanes of owners at their limit.
local function list_heads(shape, most, load)
  local heads = {}
  while true do
    local head = call('ZRANGE', key.heads(shape), #heads, #heads, 'WITHSCORES')
    if not head[1] or #heads == most then return heads, head[1] and tonumber(head[2]) end
    local r = load(id_at(head[1]))
    if not at_limit('owner_live', r.owner) then
      heads[#heads + 1] = r
    elseif parking_budget > 0 then
      parking_budget = parking_budget - 1
      call('ZREM', key.heads(shape), head[1])
      call('ZADD', key.parked(r.owner), head[2], shape)
      call('SADD', key.parked_owners, r.owner)
      rank_shape(shape)
    else
      log_change('shapes', shape)
      wake('list')
      return heads, tonumber(head[2])
    end
  end
end
