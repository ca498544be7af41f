-- Returns the store's format, or 0 if no replica has marked it yet.
return tonumber(call('HGET', key.meta, 'format')) or 0
