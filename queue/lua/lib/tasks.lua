-- A task here is an approval or a piece of manual work, and not one of Nomad's tasks.
--
-- Needs: events, lanes
-- Gives: ask_for_tasks, lift_approval_hold

-- ask_for_tasks opens those of the tasks that the request does not have yet, and reports
-- whether any of them is still open.
local function ask_for_tasks(r, tasks)
  local open = false
  for _, task in ipairs(tasks) do
    local member = r.id .. ':' .. task.id
    local known = call('HGET', key.tasks(r.id), task.id)
    if not known or (cjson.decode(known).state == 'open' and not call('ZSCORE', key.open_tasks, member)) then
      call('HSETNX', key.tasks(r.id), task.id, task.json)
      call('ZADD', key.open_tasks, now, member)
      if task.timeout then call('ZADD', key.timers, format_int(now + task.timeout), 'task:' .. member) end
      emit_event(r, 'approval', encode_object({ stage = task.stage, detail = task.detail }, { task = task.json }))
    end
    open = open or call('ZSCORE', key.open_tasks, member) ~= false
  end
  return open
end

-- lift_approval_hold returns a request whose tasks are decided to a lane.
local function lift_approval_hold(r)
  save(r, { hold = false, reason = false, approved = '1', since = service_time() })
  join_lane(r)
end
