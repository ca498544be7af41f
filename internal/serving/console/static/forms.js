// Sends a form to the API as JSON. The page says how, in attributes of the form,
// which those of the button that was pressed override:
//
//   data-call="POST /job/{id}"  the call; a field named in braces goes into the path
//   data-confirm, data-done     a question before it, and a message after it, with the path's braces
//   data-then="/ui/room/{id}"   where to go, with fields of the answer; else the page is refreshed
//   data-if-match               the revision that must still be a template's highest
//   data-key                    an idempotency key
//   data-invitation             the invitation as whose guest the call is made
//   data-in-place               the form is one field, which is sent when it is left
//
// A form whose call is refused because things have moved on gets the event "outdated".

import { call, Refusal } from "./api.js";
import { around } from "./dom.js";
import { attempt, confirmed, showRefusal, toast } from "./feedback.js";
import { bodyOf, hasEdits } from "./values.js";
import { isLive, refresh } from "./live.js";
import { rescue } from "./rescue.js";

const braces = /\{(\w+)\}/g;

/**
 * @param {HTMLFormElement} form
 * @param {DOMStringMap} how
 */
function headersOf(form, { key, invitation, ifMatch }) {
  /** @type {Record<string, string>} */
  const headers = {};
  const token = form.querySelector("[data-bearer]");
  if (token instanceof HTMLInputElement) headers.Authorization = `Bearer ${encodeURI(token.value.trim())}`;
  if (key) headers["Idempotency-Key"] = key;
  if (invitation) headers["Usher-Invitation"] = invitation;
  if (ifMatch) headers["If-Match"] = ifMatch;
  return headers;
}

/** @param {HTMLFormElement} form */
const contentsOf = (form) => JSON.stringify([...new FormData(form)]);

/**
 * Fixes all that a press asks for, so that nothing which happens to the page afterwards can alter it.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function orderOf(form, button) {
  const how = { ...form.dataset, ...button?.dataset };
  const [method, pattern] = (how.call ?? "").split(" ");
  const body = bodyOf(form);
  const inPath = new Map([...pattern.matchAll(braces)].map(([whole, name]) => [whole, String(body[name])]));
  for (const whole of inPath.keys()) delete body[whole.slice(1, -1)];
  /** @param {string} [text] */
  const worded = (text = "") => text.replace(braces, (whole) => inPath.get(whole) ?? whole);
  return {
    method,
    path: pattern.replace(braces, (whole) => encodeURIComponent(inPath.get(whole) ?? "")),
    body: Object.keys(body).length > 0 ? body : undefined,
    headers: headersOf(form, how),
    question: worded(how.confirm),
    done: worded(how.done) + ("inPlace" in how ? ` to ${Object.values(body).join()}` : ""),
    destination: how.then,
    contents: contentsOf(form),
  };
}

/**
 * Has the form's next sending count as another request.
 * @param {HTMLFormElement} form
 */
function renewKey(form) {
  if (form.dataset.key) form.dataset.key += "+";
}

/**
 * Resolves only if the visitor comes back, so that a form cannot be sent again while the next page loads.
 * @param {string} address
 * @returns {Promise<void>}
 */
function goTo(address) {
  location.assign(address);
  return new Promise((resolve) => addEventListener("pageshow", () => resolve(), { once: true }));
}

/**
 * @param {HTMLFormElement} form
 * @param {ReturnType<typeof orderOf>} order
 */
async function carryOut(form, order) {
  const answer = await call(order.method, order.path, order.body, order.headers).catch(async (error) => {
    if (error instanceof Refusal && error.isConflict) {
      renewKey(form);
      form.dispatchEvent(new CustomEvent("outdated", { detail: error }));
      if (isLive()) await refresh();
    }
    throw error;
  });
  renewKey(form);
  if (order.destination) return goTo(order.destination.replace(braces, (_, name) => encodeURIComponent(answer[name])));
  toast([order.done, ...(answer.warnings ?? [])].join(". "), Boolean(answer.warnings));
  if (contentsOf(form) === order.contents) form.reset();
  await refresh();
}

/** @param {SubmitEvent} event */
export async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.call) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  try {
    const order = orderOf(form, event.submitter);
    if (order.question && !(await confirmed(order.question, event.submitter?.textContent ?? "go ahead"))) return;
    await attempt(form, () => carryOut(form, order));
  } catch (error) {
    showRefusal(form, error);
  }
  if ("inPlace" in form.dataset && !form.contains(document.activeElement)) form.reset();
  rescue();
}

/** @param {KeyboardEvent} event */
export function abandon(event) {
  const form = around(event, "form[data-in-place]");
  if (event.key === "Escape" && form instanceof HTMLFormElement) form.reset();
}

/**
 * Sends a field that is edited in place, or else has it show what is set.
 * @param {FocusEvent} event
 */
export function leave(event) {
  const form = around(event, "form[data-in-place]");
  // The focus also leaves with the window, and with a row that an update removes.
  queueMicrotask(() => {
    if (!(form instanceof HTMLFormElement) || !form.isConnected || !document.hasFocus() || !hasEdits(form)) return;
    const invalid = form.querySelector("input:invalid");
    if (!(invalid instanceof HTMLInputElement)) return form.requestSubmit();
    toast(`${invalid.ariaLabel} is not changed. ${invalid.validationMessage}`, true);
    form.reset();
  });
}
