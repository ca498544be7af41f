-- Returns the settings that have been set.
return call('HGETALL', key.settings)
