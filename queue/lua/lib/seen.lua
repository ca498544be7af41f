-- Holds an action to the state in which its caller saw the request.
--
-- Gives: check_seen

-- check_seen says why not, if the argument if_state is given and the request is in another state.
local function check_seen(r)
  if arg.if_state and arg.if_state ~= r.state then
    return 'request ' .. (r.name or r.id) .. ' is ' .. r.state .. ' now, not ' .. arg.if_state .. ', so nothing was done'
  end
end
