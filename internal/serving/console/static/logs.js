// Follows a request's logs on its page.

import { events } from "./api.js";
import { find, make } from "./dom.js";

const mostLines = 2000;

const panel = find("#logs", HTMLElement);
const lines = find("#lines", HTMLElement);
const stage = find("#log-stage", HTMLSelectElement);
let following = "";
let stop = new AbortController();

/** @param {HTMLElement} line */
function append(line) {
  const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 24;
  lines.append(line);
  if (lines.childElementCount > mostLines) lines.firstElementChild?.remove();
  if (atEnd) lines.scrollTop = lines.scrollHeight;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function read(path, signal) {
  let first = true;
  for await (const { name, data } of events(await fetch(path, { signal }))) {
    if (first) lines.replaceChildren();
    first = false;
    const source = data.change ? `${data.stage} (failed change) ` : `${data.stage} `;
    if (name === "log") append(make("div", data.stream, make("span", "muted", source), data.text));
    else append(make("div", "muted", data.detail));
  }
}

/** Starts over when the stages, the last change, the chosen stage or the tab's visibility have changed. */
function follow() {
  const { feed, version } = panel.dataset;
  const wanted = feed && !document.hidden ? `${version} ${stage.value}` : "";
  if (wanted === following) return;
  following = wanted;
  stop.abort();
  if (!wanted) return;
  const { signal } = (stop = new AbortController());
  const query = new URLSearchParams({ format: "events", follow: "true", tail: "200", stage: stage.value });
  read(`${feed}?${query}`, signal).catch(() => {
    if (!signal.aborted) following = ""; // the next refresh tries again
  });
}

stage.addEventListener("change", () => {
  lines.replaceChildren();
  follow();
});
document.addEventListener("refreshed", follow);
document.addEventListener("visibilitychange", follow);
follow();
