-- Gives a request another template or other inputs: at once if it has yet to start or is asleep, or else when its
-- worker is free, in place of any change that is queued.
--
-- Arguments: id; change (JSON); if_changes, the number of changes that it must have had. From a rollout:
--   if_state, the state that it must be in; rollout, a write that is made with the change or not at all.
-- Reply: its view.
-- Refusals: not_found if there is no such request; ended; conflict if it is an array or a member;
--   stale if it has had other changes; limit if the other template is paused or full, or the owner has stored too much.
-- Needs: storage, members, lanes, stop, view, rollouts

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
local change = cjson.decode(arg.change)
if r.newest_change == change.id then return view_of(r) end
if is_ending(r) then return refuse('ended', 'the request is ' .. r.state .. ' and cannot be changed') end
if r.total or r.parent then return refuse('conflict', 'an array and its members cannot be changed; cancel it and submit another') end
if arg.if_changes and arg.if_changes ~= (tonumber(r.changes) or 0) then
  return refuse('stale', 'the request was changed in the meantime')
end
if arg.if_state and arg.if_state ~= r.state then return refuse('stale', 'the request is ' .. r.state .. ' by now') end
local refusal = arg.rollout and check_rollout(arg.rollout)
if refusal then return refusal end
local growth = math.max(#change.inputs - #r.inputs, 0)
local too_much = growth > 0 and check_storage(r.owner, growth)
if too_much then return refuse('limit', too_much) end
-- One that is being woken gets it after its claim, with a way back. Only then can its stages be replaced, too.
-- A rollout does not wait for it to have room.
local is_listed = r.state == 'waiting'
local is_queued = r.environment or r.dormant and (is_listed and not arg.rollout or change.replace)
if change.template ~= r.template and (is_queued or is_listed) then -- a change is no way round the other template's rules
  local waiting, incoming = not is_queued, key.incoming(change.template)
  local full = at_limit(waiting and 'template_waiting' or 'template_live', change.template)
  if not waiting and call('SISMEMBER', incoming, r.id) == 1 then full = nil end -- it is counted already
  local rule = not waiting and why_paused(change.template) or full and ('template "' .. change.template .. '" is at ' .. full)
  if rule then return refuse('limit', rule) end
  if not waiting and setting('template_live', change.template) > 0 then call('SADD', incoming, r.id) end
end
-- The largest inputs that it has had are counted, since a change in hand holds a copy.
local counted = math.max(tonumber(r.largest) or 0, #r.inputs)
count_bytes(r, math.max(#change.inputs - counted, 0))
save(r, { largest = math.max(counted, #change.inputs) })
save(r, { changes = (r.changes or 0) + 1, newest_change = change.id })
if arg.rollout then
  store_rollout(arg.rollout)
  save(r, { rollout = arg.rollout.id, rollout_change = change.id })
end

if r.queued then report_change(r, cjson.decode(r.queued).id, 'superseded', 'replaced by change ' .. change.id) end
save(r, { queued = is_queued and arg.change or false })
if is_queued then
  report_change(r, change.id, 'queued')
  if r.environment then overrule_worker(r.environment) end
  return view_of(r)
end
if is_listed then leave_list(r) end
if r.pins ~= change.pins or r.inputs ~= change.inputs then discard_tasks(r, change) end
adopt_change(r, change)
if r.state == 'asleep' then save(r, { failure = false }) end -- the last wake failed with another config
if is_listed then enter_list(r, tonumber(r.score)) end
return view_of(r)
