// Calls to Usher. The session's cookie goes with each.

import { warn, withdraw } from "./banner.js";
import { make } from "./dom.js";

/** How long an answer may take before the page says so, and before it gives up. */
const slowMs = 4000;
const patienceMs = 60000;

/** What Usher refused, in its own words. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string[]} [fields] The names of the fields at fault.
   * @param {number} [status]
   */
  constructor(message, fields = [], status = 0) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.fields = fields;
    this.status = status;
    /** It says that things are no longer as the page shows them. */
    this.isConflict = status === 409 || status === 412;
  }
}

/**
 * Reads JSON so that, written again, every number has the digits that it came with.
 * @param {string} text
 * @returns {any}
 */
export function parseExactly(text) {
  const { rawJSON } = /** @type {JSON & {rawJSON?: (text: string) => unknown}} */ (JSON);
  /** @type {(name: string, value: unknown, context?: {source: string}) => unknown} */
  const keepDigits = (_, value, context) =>
    typeof value === "number" && rawJSON && context && String(value) !== context.source ? rawJSON(context.source) : value;
  return JSON.parse(text, keepDigits);
}

/**
 * Only a page that offers to sign out has had a session.
 * @param {Response} response
 */
function endsSession({ status, redirected, url }) {
  return Boolean(document.getElementById("sign-out")) && (status === 401 || (redirected && new URL(url).pathname === "/ui/sign-in"));
}

/** Signing in happens in another tab, so that this one keeps what has been typed. */
function offerSignIn() {
  const link = Object.assign(make("a", "", "Sign in again"), { href: "/ui/sign-in", target: "_blank" });
  warn(offerSignIn, "You are signed out. ", link, " in a new tab, then carry on here: what you typed is kept.");
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function reach(path, options) {
  const slow = setTimeout(() => warn(slow, "Usher is not answering, so this page may be out of date. It keeps waiting."), slowMs);
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(patienceMs), ...options });
    const signedOut = endsSession(response);
    if (signedOut) offerSignIn();
    else if (response.ok) withdraw(offerSignIn);
    return { response, signedOut, text: await response.text() };
  } catch (error) {
    const timedOut = error instanceof DOMException && error.name === "TimeoutError";
    const doubt = options?.method ? " Look whether it was done before you try again." : "";
    throw new Refusal(timedOut ? `Usher did not answer.${doubt}` : "Usher cannot be reached. Check your connection and try again.");
  } finally {
    clearTimeout(slow);
    withdraw(slow);
  }
}

/**
 * Calls the API and returns its JSON.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers = {}) {
  const { response, text } = await reach(path, {
    method,
    headers: { "Content-Type": "application/json", "Usher-Page": "true", ...headers },
    body: body && JSON.stringify(body),
  });
  const answer = text && response.headers.get("Content-Type")?.includes("json") ? parseExactly(text) : {};
  if (response.ok) return answer;
  /** @type {{field?: string}[]} */
  const causes = answer.errors ?? [];
  throw new Refusal(answer.detail ?? `Usher answered ${response.status}.`, causes.flatMap((cause) => cause.field ?? []), response.status);
}

/**
 * Fetches a page of the console.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function fetchPage(path, options) {
  const { response, signedOut, text } = await reach(path, options);
  const page = new DOMParser().parseFromString(text, "text/html");
  const main = page.getElementById("main");
  if (!main) throw new Refusal(`Usher answered ${response.status}.`, [], response.status);
  return { response, signedOut, main, title: page.title, detail: page.getElementById("detail")?.textContent ?? "" };
}

/**
 * Yields the events of a stream. Unlike EventSource, it needs no list of their
 * names, and leaves reconnecting to the caller.
 * @param {Response} response
 */
export async function* events(response) {
  if (!response.ok || !response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const data = /^data: (.*)$/m.exec(frame)?.[1];
      if (data) yield { name: /^event: (.*)$/m.exec(frame)?.[1], data: JSON.parse(data) };
    }
  }
}
