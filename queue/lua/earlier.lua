-- Finds the request that was stored with the same Idempotency-Key and body.
--
-- Arguments: owner, idempotency_key, digest.
-- Reply: its view.
-- Refusals: not_found.
-- Needs: view

local r = load_request(call('HGET', key.idempotency, arg.owner .. '\n' .. arg.idempotency_key))
if not r or r.digest ~= arg.digest then return refuse('not_found', 'there is no earlier request') end
return view_of(r)
