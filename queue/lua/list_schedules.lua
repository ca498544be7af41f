-- Lists schedules in the order of their IDs.
--
-- Arguments: after and before, the texts between which the IDs lie; limit.
-- Reply: a list of {id, version, record, body (empty), request, request_state}.
-- Refusals: none.
-- Needs: schedules

local views = {}
for i, id in ipairs(call('ZRANGEBYLEX', key.schedules, '(' .. arg.after, arg.before == '' and '+' or '(' .. arg.before,
  'LIMIT', 0, arg.limit)) do
  views[i] = view_of_schedule(id)
end
return views
