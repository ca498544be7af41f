-- Marks an empty store with this format, and returns the store's format.
-- arg: format.
call('HSETNX', key.meta, 'format', arg.format)
return tonumber(call('HGET', key.meta, 'format'))
