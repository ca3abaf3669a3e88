// An OAuth client whose every parameter can be changed, or left out with `undefined`.
import assert from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';

export const REDIRECT = 'https://app.example/callback';
export const newVerifier = () => randomBytes(32).toString('base64url');
const encoded = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));

export async function register(firm, metadata = {}) {
  async function post(path, body, headers) {
    const response = await fetch(`${firm.http}/oauth/${path}`, { method: 'POST', body, headers });
    return { status: response.status, ...(await response.json()) };
  }
  const wish = { client_name: 'Test app', redirect_uris: [REDIRECT], token_endpoint_auth_method: 'none', ...metadata };
  const registration = await post('register', JSON.stringify(wish), { 'content-type': 'application/json' });
  const { client_id, client_secret } = registration;
  const verifier = newVerifier();
  const common = { client_id, redirect_uri: REDIRECT, resource: firm.mcp };
  const pkce = { code_challenge: hash('sha256', verifier, 'base64url'), code_challenge_method: 'S256' };
  const app = {
    ...registration,
    verifier,
    address: (changes) => `${firm.http}/oauth/authorize?${encoded({ response_type: 'code', state: 'a b&c', ...common, ...pkce, ...changes })}`,
    code: async (browser, changes, choice) => (await browser.consent(app.address(changes), choice)).searchParams.get('code'),
    exchange: (code, changes) =>
      post('token', encoded({ grant_type: 'authorization_code', code, code_verifier: verifier, client_secret, ...common, ...changes })),
    refresh: ({ refresh_token }, changes) =>
      post('token', encoded({ grant_type: 'refresh_token', refresh_token, client_id, client_secret, ...changes })),
    revoke: (token) => post('revoke', encoded({ token, client_id, client_secret })),
    async connect(browser, changes, choice) {
      const tokens = await app.exchange(await app.code(browser, changes, choice), changes);
      assert.equal(tokens.status, 200, tokens.error_description);
      return tokens;
    },
  };
  return app;
}
