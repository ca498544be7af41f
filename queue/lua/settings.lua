-- Reads the settings that have been set.
--
-- Arguments: none.
-- Reply: a number for each NAME or NAME:SUBJECT.
-- Refusals: none.

return call('HGETALL', key.settings)
