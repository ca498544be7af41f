-- Reads what a rollout knows of some of its requests.
--
-- Arguments: id; fields, which name them; or else after and before, the texts between which their
--   places lie, and limit. A place ends with a space and the request's ID.
-- Reply: a list of the records that exist.
-- Refusals: none.

local fields, records = arg.fields or {}, {}
if not arg.fields then
  local from, to = '(' .. (arg.after or ''), arg.before and '(' .. arg.before or '+'
  for i, place in ipairs(call('ZRANGEBYLEX', key.rollout_places(arg.id), from, to, 'LIMIT', 0, arg.limit)) do
    fields[i] = string.match(place, '%S+$')
  end
end
for _, field in ipairs(fields) do
  records[#records + 1] = call('HGET', key.rollout_items(arg.id), field) or nil
end
return records
