-- What each environment is charged, and the ledger of that over time.
--
-- The ledger stores changes of rate, so an environment costs nothing while it stays as it is. For each
-- day, hour and minute in which anything changed, it has a hash from "TEAM\nTEMPLATE\nOWNER" to eight sums:
-- for CPU, memory and devices, that of the changes and that of each change times the milliseconds into the
-- span at which it came; then requests, and milliseconds waited. usage.go reads it.
--
-- Needs: teams
-- Gives: measure_needs, charge_environment, end_charge, end_stray_charges, find_exceeded_limit

local function add_to_ledger(account, rates, requests, waited)
  call('HSETNX', key.meta, 'usage_since', format_int(now))
  for _, span in ipairs(usage_spans()) do
    local into = now % span.length
    local hash, sums = key.usage(span.name, format_int(now - into)), {}
    local stored = call('HGET', hash, account)
    for sum in string.gmatch(stored or '0 0 0 0 0 0 0 0', '%S+') do sums[#sums + 1] = tonumber(sum) end
    call('HSET', hash, account, string.format('%.0f %.0f %.0f %.0f %.0f %.0f %.0f %.0f',
      sums[1] + rates[1], sums[2] + rates[1] * into, sums[3] + rates[2], sums[4] + rates[2] * into,
      sums[5] + rates[3], sums[6] + rates[3] * into, sums[7] + requests, sums[8] + waited))
    if not stored and span.kept > 0 then call('PEXPIRE', hash, format_int(span.kept)) end
  end
end

-- measure_needs sums, by "POOL\nRESOURCE", the stages that have not finished and come after no batch that has not.
local function measure_needs(needs, finished)
  local amounts, over = {}, {}
  for stage in string.gmatch(finished or '', '%S+') do over[stage] = true end
  local function add(demand, resource, each)
    local field = (demand.node_pool or 'default') .. '\n' .. resource
    if each * demand.count > 0 then amounts[field] = (amounts[field] or 0) + each * demand.count end
  end
  local decoded, stages = pcall(cjson.decode, needs or '') -- a program that admits for itself may store anything
  for stage, demands in pairs(decoded and type(stages) == 'table' and stages or {}) do
    for _, demand in ipairs(not over[stage] and type(demands) == 'table' and demands or {}) do
      local is_due = type(demand) == 'table' and demand.count
      for _, earlier in ipairs(is_due and demand.after or {}) do is_due = is_due and over[earlier] end
      if is_due then
        add(demand, 'cpu', (demand.cpu or 0) + (demand.cores and demand.cores * (call('HGET', key.meta, 'core_mhz') or 0) or 0))
        add(demand, 'memory', demand.memory_mb or 0)
        for name, count in pairs(demand.devices or {}) do add(demand, 'device ' .. (string.match(name, '/([^/]*)') or name), count) end
      end
    end
  end
  return amounts
end

-- count_charge adds a charge to the ledger and to what its team holds, or with a sign of -1 ends it.
local function count_charge(charge, sign, requests, waited)
  local rates = { 0, 0, 0 }
  for field, amount in pairs(charge.amounts) do
    local i = ({ cpu = 1, memory = 2 })[string.match(field, '\n(.*)')] or 3
    rates[i] = rates[i] + sign * amount
    local held = charge.team and key.team_holds(charge.team)
    if held and call('HINCRBY', held, field, format_int(sign * amount)) <= 0 then call('HDEL', held, field) end
  end
  if waited or next(charge.amounts) then add_to_ledger(charge.account, rates, requests or 0, waited or 0) end
end

local function end_charge(id)
  local stored = call('HGET', key.charges, id)
  if not stored then return end
  call('HDEL', key.charges, id)
  count_charge(cjson.decode(stored), -1)
end

-- charge_environment charges a request for its environment as that is now. An admission says how long it waited.
local function charge_environment(r, e, waited)
  local stored = call('HMGET', key.environment(e.id), 'needs', 'finished')
  local charge = {
    account = team_in(r.line) .. '\n' .. r.template .. '\n' .. r.owner, team = r.line and team_in(r.line),
    amounts = measure_needs(stored[1], stored[2]),
  }
  end_charge(e.id)
  call('HSET', key.charges, e.id, cjson.encode(charge))
  count_charge(charge, 1, waited and tonumber(r.epoch) == 1 and 1, waited)
  save(e, { charged = '1' })
end

-- end_stray_charges makes up for a replica of the first release, which removes an environment and leaves its charge.
local function end_stray_charges()
  for _ = 1, 20 do
    local id = call('HRANDFIELD', key.charges)
    if not id or call('EXISTS', key.environment(id)) == 1 then return end
    end_charge(id)
  end
end

local function sum_for_limit(sums, limit, field, amount)
  local pool, resource = string.match(field, '(.*)\n(.*)')
  if limit.pool == '' or pool == limit.pool or pool == 'all' then sums[resource] = (sums[resource] or 0) + amount end
end

-- find_exceeded_limit says which limit a line's team would pass if an environment had these amounts, or gives nil.
-- The admitter has checked already. This catches a change and an admission that were checked at the same time.
local function find_exceeded_limit(line, environment, amounts)
  local team = line and team_in(line)
  local stored = team and environment and call('HGET', key.charges, environment)
  while team do
    local entry = call('HMGET', key.team_index, 'limit:' .. team, 'parent:' .. team)
    local limit, more, held = entry[1] and cjson.decode(entry[1]), {}, {}
    if limit then
      for field, amount in pairs(amounts) do sum_for_limit(more, limit, field, amount) end
      for field, amount in pairs(stored and cjson.decode(stored).amounts or {}) do sum_for_limit(more, limit, field, -amount) end
      for _, member in ipairs(limit.over) do
        local flat = call('HGETALL', key.team_holds(member))
        for i = 1, #flat, 2 do sum_for_limit(held, limit, flat[i], flat[i + 1]) end
        count_read(500)
      end
    end
    for resource, amount in pairs(more) do
      if amount > 0 and amount + (held[resource] or 0) > (limit.most[resource] or math.huge) then
        return 'team ' .. team .. ' would be over its limit of ' .. resource
      end
    end
    team = entry[2]
  end
end
