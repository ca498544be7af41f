-- The order between teams. Each line has its waiting requests in a sorted set of its own, and a pace
-- that the admitter publishes: the one with n before it has its turn at start + n * step. Positions
-- come from merging the lines by that, at a cost that does not grow with their length. Whoever goes
-- before all teams is in the line '*'.
--
-- Gives: band, join_line, leave_line, takes_turns, position_of, list_turns

-- band is the span of scores that one priority has. Band 0 is the front.
local band = 2 ^ 45
local most_lines = 500

local function line_for_turns(r) return (tonumber(r.score) < band or r.room) and '*' or r.line end

local function join_line(r)
  if not r.line then return end
  call('ZADD', key.line(line_for_turns(r)), r.score, place_of(r))
  call('HINCRBY', key.lines, line_for_turns(r), 1)
end

local function leave_line(r)
  if not r.line then return end
  local line = line_for_turns(r)
  call('ZREM', key.line(line), place_of(r))
  if call('HINCRBY', key.lines, line, -1) <= 0 then call('HDEL', key.lines, line) end
end

local lines

-- takes_turns reports whether positions come from the lines, and if so reads them.
local function takes_turns()
  if lines or not teams_version or is_regrouping or call('HLEN', key.lines) > most_lines then return lines ~= nil end
  local flat = call('HGETALL', key.lines)
  lines = {}
  for i = 1, #flat, 2 do
    local start, step = string.match(call('HGET', key.paces, flat[i]) or '0 1000000', '(%S+) (%S+)')
    if flat[i] == '*' then start, step = -2 ^ 50, 1 end
    lines[#lines + 1] = { name = flat[i], count = tonumber(flat[i + 1]), start = tonumber(start), step = tonumber(step) }
    lines[flat[i]] = lines[#lines]
  end
  return true
end

-- count_before counts a line's requests that go before a turn of the line with some name.
local function count_before(line, turn, name)
  local steps = (turn - line.start) / line.step
  return math.max(math.min(line.name < name and math.floor(steps) + 1 or math.ceil(steps), line.count), 0)
end

local function turn_of(r)
  local line = lines[line_for_turns(r)]
  return line.start + call('ZRANK', key.line(line.name), place_of(r)) * line.step, line.name
end

local function position_of(r)
  if not (r.line and takes_turns()) then return call('ZRANK', key.waiting, place_of(r)) + 1 end
  local position, turn, name = 1, turn_of(r)
  for _, line in ipairs(lines) do position = position + count_before(line, turn, name) end
  return position
end

-- list_turns gives up to so many of {place, turn} in order, perhaps after an earlier one. It needs takes_turns.
local function list_turns(most, after)
  local id = after and id_at(after.place)
  local r = id and load_fields({ id = id }, key.request(id), { 'state', 'line', 'score', 'arrival', 'room' })
  local turn, name = after and after.turn + 1 or -math.huge, ''
  if r and r.state == 'waiting' and r.line then turn, name = turn_of(r) end
  for _, line in ipairs(lines) do line.rank = count_before(line, turn, name) + (line.name == name and 1 or 0) end
  local found = {}
  while #found < most do
    local best
    for _, line in ipairs(lines) do
      local at = line.start + line.rank * line.step
      if line.rank < line.count and (not best or at < turn or at == turn and line.name < best.name) then best, turn = line, at end
    end
    if not best then break end
    found[#found + 1] = { place = call('ZRANGE', key.line(best.name), best.rank, best.rank)[1], turn = turn }
    best.rank = best.rank + 1
  end
  return found
end
