-- Returns {total, tasks}: all of one request's, or a page of the open ones, oldest first.
-- Each task is {JSON, time asked if it is open, time it runs out}.
-- arg: id; or offset and limit.
local members, total = {}, 0
if arg.id then
  for i, task in ipairs(call('HKEYS', key.tasks(arg.id))) do members[i] = arg.id .. ':' .. task end
  total = #members
else
  members, total = call('ZRANGE', key.open_tasks, arg.offset, arg.offset + arg.limit - 1), call('ZCARD', key.open_tasks)
end
local tasks = {}
for i, member in ipairs(members) do
  local id, task = string.match(member, '^(.-):(.*)$')
  tasks[i] = { call('HGET', key.tasks(id), task), call('ZSCORE', key.open_tasks, member) or '',
    call('ZSCORE', key.timers, 'task:' .. member) or '' }
end
return { total, tasks }
