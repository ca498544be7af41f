-- Reads a schedule, or takes the one that has been due longest.
--
-- Arguments: id; or hide, for how long the one that is taken is not due again.
-- Reply: {now, schedule (its view, or nil), next (when one is due, if none was taken, or 0)}.
-- Refusals: none.
-- Needs: when_full, due, schedules

local id, soonest = arg.id, 0
if arg.hide then id, soonest = take_due(key.schedules_due, arg.hide) end
return { 'now', now, 'schedule', id ~= nil and view_of_schedule(id, true), 'next', soonest }
