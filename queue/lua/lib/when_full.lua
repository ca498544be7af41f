-- Redis refuses a script whose first write could add to a full memory, but not one
-- that has written already. A script that live requests need in order to go on, or to
-- end and so free memory, begins with this write, which changes nothing.

call('HDEL', key.meta, '')
