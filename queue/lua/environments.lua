--use summary
-- Returns one page of all environments: {next cursor, summaries}.
-- arg: cursor, or ids for a single page of those of them that exist.
if arg.ids then
  local found = {}
  for _, id in ipairs(arg.ids) do
    if call('SISMEMBER', key.environments, id) == 1 then found[#found + 1] = summary(id) end
  end
  return { '0', found }
end
local page = call('SSCAN', key.environments, arg.cursor, 'COUNT', 200)
for i, id in ipairs(page[2]) do page[2][i] = summary(id) end
return page
