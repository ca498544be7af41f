--use summary
-- Returns one page of all environments: {next cursor, summaries}.
-- arg: cursor.
local page = call('SSCAN', key.environments, arg.cursor, 'COUNT', 200)
for i, id in ipairs(page[2]) do page[2][i] = summary(id) end
return page
