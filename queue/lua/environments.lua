-- Reads one page of all environments, or those of some IDs that exist.
--
-- Arguments: cursor ("0" at first), or ids; brief, to leave out requests' inputs.
-- Reply: {cursor ("0" at the end), environments (summaries)}.
-- Refusals: none.
-- Needs: summary

if arg.ids then
  local found = {}
  for _, id in ipairs(arg.ids) do
    if call('SISMEMBER', key.environments, id) == 1 then found[#found + 1] = summarize_environment(id, arg.brief) end
  end
  return { 'cursor', '0', 'environments', found }
end
local cursor, found = unpack(call('SSCAN', key.environments, arg.cursor, 'COUNT', 200))
for i, id in ipairs(found) do found[i] = summarize_environment(id) end
return { 'cursor', cursor, 'environments', found }
