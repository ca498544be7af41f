-- Returns {the observed means, how many members each pool has given out}.
return { call('HGETALL', key.observed), call('HGETALL', key.taken) }
