-- Admits waiting requests in the order given, up to the first that cannot be. Each gets a new
-- environment or, with none given, a warm one. A request that wakes gets its own.
--
-- Arguments: token; entries, each with the id, pins, and inputs or changes of a request as it was
--   read, and the environment, secret and needs of its new one.
-- Reply: how many it admitted, which is fewer than it could if they are large.
-- Refusals: lease_lost if the token is not the admitter's. For the first entry: stale if the
--   request or its team has changed, or its pool is empty; limit if a limit or a pause bars it.
-- Needs: teams, lanes, start, usage

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end

-- admit gives a refusal, or nil.
local function admit(entry)
  local r = load_request(entry.id)
  if r and entry.environment and (r.admission or r.environment) == entry.environment then return nil end
  if not is_as_read(r, entry) then return refuse('stale', 'the request has changed') end
  local line = line_of(r.owner)
  if line ~= (r.line or false) then
    refile(r, { line = line })
    return refuse('stale', 'the request is in another team now')
  end
  local rule = find_barring_rule(r) or line and find_exceeded_limit(line, nil, measure_needs(entry.needs))
  if rule then return refuse('limit', rule) end
  if not entry.environment then return (r.dormant or not take_warm(r)) and refuse('stale', 'the pool has no member to give') or nil end
  if too_many_starting() then return refuse('limit', 'too many requests are starting') end
  bind_environment(r, r.dormant and revive_environment(r, entry.environment, entry.needs)
    or create_environment(entry.environment, entry.secret, r, entry.needs))
end

for i, entry in ipairs(arg.entries) do
  local refusal = admit(entry)
  if refusal then return i == 1 and refusal or i - 1 end
  if has_read_enough() then return i end
end
return #arg.entries
