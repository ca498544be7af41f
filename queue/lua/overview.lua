-- Reads what admission needs to know of the list as a whole.
--
-- Arguments: none.
-- Reply: {now, clock, settings, starting, waiting, memo (that of the whole list), teams (their version)}.
-- Refusals: none.

return {
  'now', now, 'clock', service_time(), 'settings', call('HGETALL', key.settings),
  'starting', count_starting(), 'waiting', call('ZCARD', key.waiting),
  'memo', call('HGET', key.memos, '') or '', 'teams', teams_version or '',
}
