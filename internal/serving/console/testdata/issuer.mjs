// A real OIDC provider on loopback. It prints its address, and ends when its input does.
//
// PUT /accounts/ID stores an account's claims and DELETE removes it. A browser is signed in
// to the account that its cookie "account" names. Refresh tokens are good for one use.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import Provider from 'oidc-provider';

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const accounts = new Map();
const resource = 'urn:account';

const client = (id, method) => ({
  client_id: id,
  ...(method === 'none' ? {} : { client_secret: 'hush' }),
  token_endpoint_auth_method: method,
  grant_types: ['authorization_code', 'refresh_token'],
  redirect_uris: ['http://127.0.0.1/ui/oidc/callback'],
});

const provider = new Provider(url, {
  clients: [
    // As the standard has it: the access token is opaque, and only UserInfo has the claims.
    client('plain', 'client_secret_basic'),
    // The same, but its tokens are said to last a second.
    client('brief', 'client_secret_post'),
    // As Keycloak has it: only the access token has roles, and its audience is "account".
    client('keycloak', 'none'),
  ],
  jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
  cookies: { keys: ['only for tests'] },
  claims: { profile: ['preferred_username', 'groups', 'roles'], email: ['email', 'email_verified'] },
  ttl: { AccessToken: 3600, IdToken: 3600, RefreshToken: 3600, Grant: 3600, Session: 3600, Interaction: 3600 },
  rotateRefreshToken: true,
  features: {
    devInteractions: { enabled: false },
    resourceIndicators: {
      defaultResource: (_, { clientId }) => (clientId === 'keycloak' ? resource : undefined),
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: 'profile', audience: 'account', accessTokenFormat: 'jwt' }),
    },
  },
  extraTokenClaims: (_, { clientId, accountId }) => ({ typ: 'Bearer', azp: clientId, realm_access: accounts.get(accountId).realm_access }),
  findAccount(_, sub) {
    const claims = accounts.get(sub);
    if (claims?.outage) throw new Error('the directory is away');
    return claims && { accountId: sub, claims: () => ({ ...claims, sub }) };
  },
});

// Each test's Usher has a port of its own.
provider.Client.prototype.redirectUriAllowed = (uri) => /^http:\/\/127\.0\.0\.1:\d+\/ui\/oidc\/callback$/.test(uri);

provider.use(async (ctx, next) => {
  const [, folder, id] = ctx.path.split('/');
  if (folder === 'accounts') {
    if (ctx.method === 'PUT') accounts.set(id, await json(ctx.req));
    else accounts.delete(id);
    ctx.status = 204;
  } else if (folder === 'interaction') {
    const { params } = await provider.interactionDetails(ctx.req, ctx.res);
    const accountId = ctx.cookies.get('account', { signed: false });
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(resource, 'profile');
    ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, { login: { accountId }, consent: { grantId: await grant.save() } }));
  } else {
    await next();
    if (ctx.oidc?.client?.clientId === 'brief' && ctx.body?.expires_in) ctx.body.expires_in = 1;
  }
});

server.on('request', provider.callback());
process.stdin.on('end', () => process.exit()).resume();
console.log(url);
