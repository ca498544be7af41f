-- Records a decision on a task, if the task is still as the caller read it.
--
-- Arguments: id, task; votes, how many it had; json, the task now, and open, whether it still is;
--   stage and detail for the event; failure (JSON) if this ends a request that is held for the
--   task.
-- Reply: 1.
-- Refusals: conflict if the task is not open; stale if it has other votes.
-- Needs: when_full, events, stop, tasks

local r = load_request(arg.id)
local member = arg.id .. ':' .. arg.task
local current = r and call('HGET', key.tasks(r.id), arg.task)
if current == arg.json then return 1 end -- the reply was lost
if not current or not call('ZSCORE', key.open_tasks, member) then return refuse('conflict', 'the task is no longer open') end
if #(cjson.decode(current).votes or {}) ~= arg.votes then return refuse('stale', 'the task has changed') end

call('HSET', key.tasks(r.id), arg.task, arg.json)
emit_event(r, 'decision', encode_object({ stage = arg.stage, detail = arg.detail }, { task = arg.json }))
if arg.open then return 1 end
call('ZREM', key.open_tasks, member)
call('ZREM', key.timers, 'task:' .. member)
if r.environment then alert_worker(r.environment) end
if r.hold ~= 'approval' then return 1 end
if arg.failure then
  stop_request(r, 'failed', arg.detail, arg.failure)
  return 1
end
for _, task in ipairs(call('HKEYS', key.tasks(r.id))) do
  if call('ZSCORE', key.open_tasks, r.id .. ':' .. task) then return 1 end
end
lift_approval_hold(r)
return 1
