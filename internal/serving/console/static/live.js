// Keeps a page current: when its stream has news, or after a while, it is
// fetched again.

import { events, fetchPage } from "./api.js";
import { warn, withdraw } from "./banner.js";
import { find } from "./dom.js";
import { hasEdits } from "./values.js";
import { morph } from "./morph.js";
import { keepingTyped } from "./rescue.js";
import { isAiming, steadily } from "./steady.js";

/** Positions, estimates and ages change without an event. */
const pollMs = 4000;
/** The rest between two fetches, however busy the list is. */
const restMs = 500;

const main = find("#main", HTMLElement);
let newest = 0;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const isLive = () => Boolean(main.dataset.live);

/** Fetches the page again. In an outage, what is on show stays, under a warning. */
export async function refresh() {
  const turn = ++newest;
  try {
    const fresh = await fetchPage(location.href);
    if (turn !== newest) return;
    if (fresh.response.status < 500) withdraw(refresh);
    if (fresh.signedOut && hasEdits(main)) return;
    // The sign-in page leads back to this one if the visitor has signed in meanwhile.
    const [here] = location.href.split("#");
    if (fresh.response.redirected && fresh.response.url !== here) return location.assign(fresh.response.url);
    if (fresh.response.status >= 500) throw new Error(fresh.detail);
    // A page that arrived as an error lacks the scripts of the real one.
    if (fresh.response.ok && main.querySelector("#refusal")) return location.reload();
    steadily(() => keepingTyped(() => morph(main, fresh.main)));
    document.title = fresh.title;
    document.dispatchEvent(new Event("refreshed"));
  } catch (error) {
    if (turn === newest) warn(refresh, `This page may be out of date. ${error instanceof Error ? error.message : ""}`);
  }
}

/**
 * Opens the page's stream. A hidden tab does without, since a browser has only
 * six HTTP/1.1 connections for all of them.
 * @param {AbortSignal} signal
 */
async function listen(signal) {
  const stream = main.dataset.live ?? "";
  return stream.startsWith("/") && !document.hidden ? fetch(stream, { signal }).catch(() => null) : null;
}

/**
 * Resolves at a stream's first event, and never if it has none.
 * @param {Response | null} stream
 */
async function news(stream) {
  const first = stream && (await events(stream).next().catch(() => null));
  if (!first || first.done || first.value.name === "error") await new Promise(() => {});
}

/** One event is all that a round needs, so a busy stream is dropped and not read. */
export async function keepCurrent() {
  for (let round = 0; isLive(); round++) {
    const done = new AbortController();
    // The stream opens first, so that nothing falls between it and the page.
    const stream = await Promise.race([listen(done.signal), sleep(pollMs).then(() => null)]);
    if (round > 0) await refresh();
    await Promise.race([news(stream), sleep(pollMs)]);
    done.abort();
    await sleep(restMs);
    for (let waited = 0; waited < pollMs && isAiming(); waited += restMs) await sleep(restMs);
  }
}
