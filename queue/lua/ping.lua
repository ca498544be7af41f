-- Passes the check of the format with which every script begins.
--
-- Arguments: none.
-- Reply: 1.
-- Refusals: none.

return 1
