--use events lanes view
-- Finds the request that was stored with the same Idempotency-Key and body.
-- arg: owner, idempotency_key, digest. Returns its view.
local r = request(call('HGET', key.idempotency, arg.owner .. '\n' .. arg.idempotency_key))
if not r or r.digest ~= arg.digest then return refuse('not_found', 'there is no earlier request') end
return view(r)
