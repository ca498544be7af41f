-- Reads some shapes of the waiting list, and parks the lanes of owners at their limit.
--
-- Arguments: names; heads, how many lanes' heads to read of each; depth, if also to read up to so
--   many of each one's requests in their order.
-- Reply: a list, without the shapes that are gone, of {key, reason, memo, heads (briefs), line
--   (briefs), whole (1 if the line is all of the shape)}.
-- Refusals: none.
-- Needs: heads

local function before(a, b) return a.score < b.score or (a.score == b.score and a.place < b.place) end

-- read_line takes a few from each lane. Their order holds up to the first that a lane may hide.
local function read_line(shape, heads, next_head)
  local line, each = {}, math.ceil(arg.depth / #heads) + 1
  local hidden = next_head and { score = next_head, place = '' }
  for _, head in ipairs(heads) do
    local lane = call('ZRANGE', key.lane(shape, head.owner), 0, each, 'WITHSCORES')
    for i = 1, #lane, 2 do
      local entry = { place = lane[i], score = tonumber(lane[i + 1]), brief = i == 1 and head }
      if i < 2 * each then line[#line + 1] = entry elseif not hidden or before(entry, hidden) then hidden = entry end
    end
  end
  table.sort(line, before)
  local briefs = {}
  for i, entry in ipairs(line) do
    if i > arg.depth or (i > 1 and hidden and not before(entry, hidden)) then break end
    briefs[i] = flatten(entry.brief or load_brief(id_at(entry.place)))
  end
  return briefs, not hidden and #briefs == #line
end

local shapes = {}
for _, shape in ipairs(arg.names) do
  local heads, next_head = list_heads(shape, math.max(arg.heads, arg.depth or 0), load_brief)
  if #heads > 0 then
    local line, whole, first = {}, false, {}
    if arg.depth then line, whole = read_line(shape, heads, next_head) end
    for i = 1, math.min(#heads, arg.heads) do first[i] = flatten(heads[i]) end
    shapes[#shapes + 1] = { 'key', shape, 'reason', call('HGET', key.notes, shape) or '',
      'memo', call('HGET', key.memos, shape) or '', 'heads', first, 'line', line, 'whole', whole and 1 or 0 }
  end
end
return shapes
