-- Reads the front of the list at one instant, and parks the lanes of owners at their limit.
--
-- Arguments: shapes, how many to read from offset; heads, how many of each.
-- Reply: {now, clock, settings, starting, warm, live (by template), all_shapes, shapes (a list of
--   {key, reason, memo, heads}), building (summaries)}.
-- Refusals: none.
-- Needs: heads, summary

local shapes, live = {}, {}
for _, shape in ipairs(call('ZRANGE', key.shapes, arg.offset, arg.offset + arg.shapes - 1)) do
  local heads = list_heads(shape, arg.heads, load_request)
  if #heads > 0 then
    local template = heads[1].template
    for i, r in ipairs(heads) do heads[i] = flatten(r) end
    shapes[#shapes + 1] = { 'key', shape, 'reason', call('HGET', key.notes, shape) or '',
      'memo', call('HGET', key.memos, shape) or '', 'heads', heads }
    live[#live + 1], live[#live + 2] = template, call('HGET', key.counts, 'template_live:' .. template) or '0'
  end
end

local building = {}
for i, id in ipairs(sorted_members(key.building)) do building[i] = summarize_environment(id) end

return {
  'now', now, 'clock', service_time(), 'settings', call('HGETALL', key.settings),
  'starting', count_starting(), 'warm', call('SCARD', key.warm), 'live', live,
  'all_shapes', call('ZCARD', key.shapes), 'shapes', shapes, 'building', building,
}
