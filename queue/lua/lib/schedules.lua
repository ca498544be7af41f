-- Schedules, whose records and bodies only Go reads. Each write names the version that it
-- rests on, so of all who act on one reading of a schedule only the first succeeds.
--
-- Gives: schedule_version, refuse_stale_schedule, store_schedule, view_of_schedule

local function schedule_version(id) return call('HGET', key.schedule(id), 'version') or '' end

local function refuse_stale_schedule() return refuse('stale', 'the schedule has changed meanwhile; try again') end

-- store_schedule makes a write, and notes the request that was made with it, if any.
local function store_schedule(write, request)
  save({ key = key.schedule(write.id) }, { version = write.version, record = write.record, request = request })
  if write.due then
    call('ZADD', key.schedules_due, format_int(write.due), write.id)
  else
    call('ZREM', key.schedules_due, write.id)
  end
end

local function view_of_schedule(id, with_body)
  local s = load_fields({}, key.schedule(id), { 'version', 'record', 'request', with_body and 'body' or nil })
  return s.version ~= nil and { 'id', id, 'version', s.version, 'record', s.record, 'body', s.body or '',
    'request', s.request or '', 'request_state', s.request and call('HGET', key.request(s.request), 'state') or '' }
end
