-- Reads what the past says about the future.
--
-- Arguments: none.
-- Reply: {means (PHASE:TEMPLATE to a duration), taken (pool to how many members it has given out)}.
-- Refusals: none.

return { 'means', call('HGETALL', key.observed), 'taken', call('HGETALL', key.taken) }
