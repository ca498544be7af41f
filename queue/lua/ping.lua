-- Passes the check of the format with which every script begins.
return 1
