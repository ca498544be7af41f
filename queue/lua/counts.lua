-- Counts requests by state, and the waiting and live ones of some templates.
--
-- Arguments: states, templates.
-- Reply: a number for each of STATE, waiting:TEMPLATE and live:TEMPLATE.
-- Refusals: none.

local counts = {}
local function add(name, n) counts[#counts + 1], counts[#counts + 2] = name, tostring(n or 0) end
for _, state in ipairs(arg.states) do
  add(state, state == 'waiting' and count_waiting() or call('ZCARD', key.in_state(state)))
end
for _, template in ipairs(arg.templates or {}) do
  local waiting = call('HMGET', key.counts, 'template_waiting:' .. template, 'behind_template_waiting:' .. template)
  add('waiting:' .. template, (waiting[1] or 0) + (waiting[2] or 0))
  add('live:' .. template, call('HGET', key.counts, 'template_live:' .. template))
end
return counts
