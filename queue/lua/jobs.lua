-- Looks up what is known of Nomad jobs.
--
-- Arguments: jobs; retire, to retire first those that are unknown; keep, how long a retired job is
--   remembered.
-- Reply: for each job, "live", "retired" or "unknown".
-- Refusals: none.

call('ZREMRANGEBYSCORE', key.retired, '-inf', format_int(now - arg.keep))
local records = {}
for i, live in ipairs(arg.jobs and call('HMGET', key.jobs, unpack(arg.jobs)) or {}) do
  local job = arg.jobs[i]
  if arg.retire and not live then call('ZADD', key.retired, 'NX', format_int(now), job) end
  records[#records + 1] = job
  records[#records + 1] = live and 'live' or call('ZSCORE', key.retired, job) and 'retired' or 'unknown'
end
return records
