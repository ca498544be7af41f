-- Says of each Nomad job whether it is live, retired or unknown. With retire,
-- first retires those that are unknown.
-- arg: jobs, retire, keep (how long a retired job is remembered).
call('ZREMRANGEBYSCORE', key.retired, '-inf', int(now - arg.keep))
local records = {}
for i, job in ipairs(arg.jobs or {}) do
  local live = call('HEXISTS', key.jobs, job) == 1
  if arg.retire and not live then call('ZADD', key.retired, 'NX', int(now), job) end
  records[i] = live and 'live' or call('ZSCORE', key.retired, job) and 'retired' or 'unknown'
end
return records
