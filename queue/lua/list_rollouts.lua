-- Lists rollouts, newest first.
--
-- Arguments: after, the ID of the last on the page before; limit.
-- Reply: a list of {id, version, record}. It is empty if that last one is forgotten.
-- Refusals: none.
-- Needs: rollouts

local last, views = -1, {}
if arg.after then last = call('ZREVRANK', key.rollouts, arg.after) end
for i, id in ipairs(last and call('ZREVRANGE', key.rollouts, last + 1, last + arg.limit) or {}) do
  views[i] = view_of_rollout(id)
end
return views
