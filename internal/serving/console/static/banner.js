// The warning along the foot of the page, which stays for as long as its cause does.

import { find } from "./dom.js";

/** @type {Map<unknown, (Node | string)[]>} */
const warnings = new Map();

/** Shows the oldest warning. */
function show() {
  const banner = find("#stale", HTMLElement);
  const [oldest] = warnings.values();
  banner.replaceChildren(...(oldest ?? []));
  banner.hidden = !oldest;
}

/**
 * @param {unknown} cause
 * @param {(Node | string)[]} content
 */
export function warn(cause, ...content) {
  if (warnings.has(cause)) return;
  warnings.set(cause, content);
  show();
}

/** @param {unknown} cause */
export function withdraw(cause) {
  if (warnings.delete(cause)) show();
}
