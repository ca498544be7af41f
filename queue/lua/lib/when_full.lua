-- Redis refuses a script whose first write could add to a full memory, but not one
-- that has written already. A script that requests need in order to end, and so to
-- free memory, begins with this write, which changes nothing.
call('HDEL', key.meta, '')
