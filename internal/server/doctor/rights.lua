-- Lists the commands that this user may not run on Usher's keys.
-- KEYS[1]: a key with the installation's prefix. One command stands for each ACL category.
local key = KEYS[1]
local denied = {}
for _, command in ipairs({
  { 'HSET', key, 'f', 'v' }, { 'HGETALL', key }, { 'SET', key, 'v' }, { 'DEL', key },
  { 'SADD', key, 'v' }, { 'ZADD', key, '0', 'v' }, { 'RPUSH', key, 'v' },
  { 'XADD', key, '*', 'f', 'v' }, { 'XREAD', 'STREAMS', key, '0' },
  { 'PUBLISH', key, 'v' }, { 'SUBSCRIBE', key }, { 'TIME' }, { 'WAIT', '0', '0' },
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    table.insert(denied, command[1])
  end
end
return denied
