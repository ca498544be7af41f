-- Which team an owner is in. While there are teams, each request has a line: TEAM/ or, if a team's
-- owners are ordered by usage, TEAM/OWNER.
--
-- The index of the teams has owner:NAME, group:NAME and parent:TEAM, each with a team; patterns, a
-- JSON list of {parts (the texts between the stars), team}, the longest first; and limit:TEAM, as
-- JSON of {pool, most (by resource), over (the teams that it counts)}.
--
-- Gives: remember_groups, team_of, line_of, team_in, begin_regrouping

-- remember_groups takes those of an owner's token, as JSON. They stand for the owner when there is no token to read.
local function remember_groups(owner, groups)
  if groups == '[]' then call('HDEL', key.groups, owner) elseif groups then call('HSET', key.groups, owner, groups) end
end

local function matches_pattern(parts, text)
  local at, last = #parts[1] + 1, parts[#parts]
  if string.sub(text, 1, at - 1) ~= parts[1] then return false end
  for i = 2, #parts - 1 do
    local found = string.find(text, parts[i], at, true)
    if not found then return false end
    at = found + #parts[i]
  end
  return #text - #last + 1 >= at and string.sub(text, #text - #last + 1) == last
end

local patterns

-- team_of goes by the owner's name, then by groups, and then by pattern.
local function team_of(owner, groups)
  local team = call('HGET', key.team_index, 'owner:' .. owner)
  if team then return team end
  for _, group in ipairs(cjson.decode(groups or call('HGET', key.groups, owner) or '[]')) do
    local found = call('HGET', key.team_index, 'group:' .. group)
    if found and (not team or found < team) then team = found end
    count_read(200)
  end
  if team then return team end
  patterns = patterns or cjson.decode(call('HGET', key.team_index, 'patterns') or '[]')
  count_read(50 * #patterns)
  for _, pattern in ipairs(patterns) do
    if matches_pattern(pattern.parts, owner) then return pattern.team end
  end
  return 'default'
end

local function line_of(owner)
  return teams_version and team_of(owner) .. '/' .. (setting('order_by_usage') == 1 and owner or '')
end

local function team_in(line) return line and string.match(line, '^[^/]*') or 'default' end

-- begin_regrouping has tick.lua give every request its line anew.
local function begin_regrouping()
  call('HSET', key.meta, 'regroup', 'live 0')
  wake('timers')
end
