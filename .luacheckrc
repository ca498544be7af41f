-- Redis runs Lua 5.1 without io, os or require, and adds a few names of its own.
stds.redis = { read_globals = {
  'redis', 'cjson', 'KEYS', 'ARGV', 'math', 'string', 'table',
  'error', 'ipairs', 'next', 'pairs', 'pcall', 'select', 'tonumber', 'tostring', 'type', 'unpack',
} }
std = 'redis'
include_files = { '**/*.lua' }
exclude_files = { '.tools', 'node_modules' }
max_line_length = 140

-- A script is joined to its libraries before Redis gets it. A library's header says
-- what it gives, and a file may use only what the libraries that it needs give.

local function read(path)
  local file = assert(io.open(path))
  local text = file:read('*a')
  file:close()
  return text
end

-- list_names reads a line of a header such as "-- Gives: a, b", with its indented lines.
local function list_names(path, label)
  local names = {}
  local lines = read(path):gsub('\n%-%-   ', ' ')
  for name in (lines:match('\n%-%- ' .. label .. ':([^\n]*)') or ''):gmatch('[%w_]+') do names[#names + 1] = name end
  return names
end

local function declare(path, libraries, given)
  local options = { read_globals = given or {}, ignore = {} }
  for _, library in ipairs(libraries) do
    for _, name in ipairs(library ~= path and list_names(library, 'Gives') or {}) do
      options.read_globals[name] = { other_fields = true, read_only = name ~= 'arg' }
    end
  end
  for _, name in ipairs(list_names(path, 'Gives')) do
    local defined = read(path):find('\nlocal [%w_, ]-%f[%w_]' .. name .. '%f[^%w_]')
    assert(defined, path .. ' says that it gives ' .. name .. ', which it does not define')
    options.ignore[#options.ignore + 1] = '[23][14]1/' .. name -- unused in this file
  end
  files[path] = options
end

local function list_files(pattern) return assert(io.popen('ls ' .. pattern)):lines() end

for path in list_files('queue/lua/*.lua queue/lua/lib/*.lua') do
  local libraries = { 'queue/lua/lib/keys.lua', 'queue/lua/lib/base.lua' }
  for _, name in ipairs(list_names(path, 'Needs')) do libraries[#libraries + 1] = 'queue/lua/lib/' .. name .. '.lua' end
  declare(path, libraries, { 'format', 'defaults', 'usage_spans', 'is_move' }) -- queue/script.go writes these
end
for path in list_files('internal/serving/gateway/*.lua') do declare(path, { 'internal/serving/gateway/announce.lua' }) end
for path in list_files('templates/lua/*.lua') do
  declare(path, path:find('resolve') and {} or { 'templates/lua/record.lua' })
end
for path in list_files('$(find internal -path "*/registry/lua/*.lua")') do
  declare(path, { (path:gsub('[^/]+$', 'entry.lua')) })
end
