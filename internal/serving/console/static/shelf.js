// Where the builder's draft lies while the page is reloaded or its author signs in
// again. Each tab has its own, for each author and template.

import { find } from "./dom.js";
import { toast } from "./feedback.js";

/**
 * @typedef {object} Draft
 * @property {import("./bench.js").Bench} bench
 * @property {import("./bench.js").Edit[]} unsent
 * @property {string} message
 */

const { author } = find("#builder", HTMLElement).dataset;

/** @param {string} origin */
const keyOf = (origin) => JSON.stringify(["draft", author, origin]);

/**
 * Keeps a template's draft, or with null forgets it.
 * @param {string} origin
 * @param {Draft | null} draft
 */
export function shelve(origin, draft) {
  try {
    // If the draft does not fit, an older one must not come back in its place.
    sessionStorage.removeItem(keyOf(origin));
    if (draft) sessionStorage.setItem(keyOf(origin), JSON.stringify(draft));
  } catch {
    if (draft) toast("This browser has no room to keep the draft. Save it before you leave the page.", true);
  }
}

/**
 * @param {string} origin
 * @returns {Draft | null}
 */
export function shelved(origin) {
  try {
    return JSON.parse(sessionStorage.getItem(keyOf(origin)) ?? "null");
  } catch {
    return null;
  }
}
