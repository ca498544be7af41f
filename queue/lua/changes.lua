-- Names the shapes, or the environments, that have changed since a point in their log.
--
-- Arguments: kind ("shapes" or "environments"); cursor, or none at first; limit.
-- Reply: {cursor, lost (1 if the log does not reach back to the old cursor), names (perhaps
--   repeated), count (of those that exist)}.
-- Refusals: none.
-- Needs: when_full

local log = key.changed(arg.kind)
local entries = arg.cursor and call('XRANGE', log, arg.cursor, '+', 'COUNT', arg.limit + 1) or {}
local lost, names = not entries[1] or entries[1][1] ~= arg.cursor, {}
if lost then
  if call('EXISTS', log) == 0 then log_change(arg.kind, '') end -- a cursor needs an entry
  entries = call('XREVRANGE', log, '+', '-', 'COUNT', 1)
end
for i = 2, #entries do names[i - 1] = entries[i][2][2] end
local count = arg.kind == 'shapes' and call('ZCARD', key.shapes) or call('SCARD', key.environments)
return { 'cursor', entries[#entries][1], 'lost', lost and 1 or 0, 'names', names, 'count', count }
