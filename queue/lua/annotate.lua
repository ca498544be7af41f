-- Stores what the admitter has to say of waiting requests.
--
-- Arguments: token; notes (shape to reason and memo); estimates (field to number), which replace
--   all.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's.

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
for shape, note in pairs(arg.notes or {}) do
  local waiting = shape == '' or call('ZSCORE', key.shapes, shape)
  for hash, value in pairs({ [key.notes] = note.reason, [key.memos] = note.memo }) do
    if waiting and value ~= '' then call('HSET', hash, shape, value) else call('HDEL', hash, shape) end
  end
end
if arg.estimates then
  call('DEL', key.estimates)
  for field, value in pairs(arg.estimates) do call('HSET', key.estimates, field, format_int(value)) end
  call('PEXPIRE', key.estimates, 30000) -- an admitter that has gone quiet is no basis
end
return 1
