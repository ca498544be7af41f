-- Reads some of the first requests of the list, held ones included, but not arrays or those that await others.
--
-- Arguments: offset, limit.
-- Reply: {briefs, more (1 if the list goes on)}.
-- Refusals: none.
-- Needs: turns, heads

local front, last = {}, arg.offset + arg.limit
local entries = takes_turns() and list_turns(last) or call('ZRANGE', key.waiting, 0, last - 1)
for i = arg.offset + 1, #entries do
  local r = load_brief(id_at(type(entries[i]) == 'table' and entries[i].place or entries[i]))
  if r.hold ~= 'members' and r.hold ~= 'after' then front[#front + 1] = flatten(r) end
end
return { 'briefs', front, 'more', call('ZCARD', key.waiting) > last and 1 or 0 }
