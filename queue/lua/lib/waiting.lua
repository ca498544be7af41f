-- The limits on how many requests may wait.
--
-- Gives: check_waiting

-- check_waiting says why a request, or so many members of an array, may not wait, or gives nil.
local function check_waiting(r, members)
  local length, count = setting('max_waiting'), members or 1
  local too_many = members and ', so ' .. count .. ' more are too many' or ''
  if length > 0 and count_waiting() + count > length then
    local state = members and 'has ' .. count_waiting() .. ' of ' or 'is full, at '
    return 'the waiting list ' .. state .. format_int(length) .. ' requests' .. too_many
  end
  local full = at_limit('owner_waiting', r.owner, count)
  if full then return 'owner "' .. r.owner .. '" has ' .. full .. ' requests waiting' .. too_many end
  full = at_limit('template_waiting', r.template, count)
  return full and 'template "' .. r.template .. '" has ' .. full .. ' requests waiting' .. too_many
end
