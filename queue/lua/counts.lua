-- Counts requests by state, and waiting and live ones for the given templates.
-- arg: states, templates. Returns names and numbers in turn.
local counts = {}
local function add(name, n) counts[#counts + 1], counts[#counts + 2] = name, tostring(n or 0) end
for _, state in ipairs(arg.states) do
  add(state, call('ZCARD', state == 'waiting' and key.waiting or key.in_state(state)))
end
for _, template in ipairs(arg.templates or {}) do
  add('waiting:' .. template, call('HGET', key.counts, 'template_waiting:' .. template))
  add('live:' .. template, call('HGET', key.counts, 'template_live:' .. template))
end
return counts
