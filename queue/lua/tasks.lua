-- Reads all of one request's tasks, or a page of everyone's open ones, oldest first.
--
-- Arguments: id; or else offset and limit.
-- Reply: {total, tasks (a list of {task (JSON), asked, expires}, whose times are 0 unless it is
--   open)}.
-- Refusals: none.

local members = {}
local total
if arg.id then
  for i, task in ipairs(call('HKEYS', key.tasks(arg.id))) do members[i] = arg.id .. ':' .. task end
  total = #members
else
  members, total = call('ZRANGE', key.open_tasks, arg.offset, arg.offset + arg.limit - 1), call('ZCARD', key.open_tasks)
end
local tasks = {}
for i, member in ipairs(members) do
  local id, task = string.match(member, '^(.-):(.*)$')
  tasks[i] = { 'task', call('HGET', key.tasks(id), task), 'asked', call('ZSCORE', key.open_tasks, member) or 0,
    'expires', call('ZSCORE', key.timers, 'task:' .. member) or 0 }
end
return { 'total', total, 'tasks', tasks }
