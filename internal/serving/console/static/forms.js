// Sends a form to the API as JSON. The page says how, in attributes:
//
//   data-call="POST /job/{id}"  the call; a field named in braces goes into the path
//   data-confirm, data-done     a question before it, and a message after it
//   data-then="/ui/room/{id}"   where to go, with fields of the answer; else the page is refreshed
//   data-key                    an idempotency key
//   data-invitation             the invitation as whose guest the call is made
//
// A field named a.b is b in the object a. One that is empty, or still has its
// data-initial, is left out; data-json marks one that is not a string.

import { call, Refusal } from "./api.js";
import { attempt, confirmed, toast } from "./feedback.js";
import { refresh } from "./live.js";

/** @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} field */
function valueOf(field) {
  if (!("json" in field.dataset)) return field.value;
  if (field.value === "") return null;
  // Sent as it was typed, a long number loses no digits; the API converts it.
  if (field.type === "number") return field.value;
  try {
    return JSON.parse(field.value);
  } catch {
    throw new Refusal(`Write ${field.name.replace("inputs.", "")} as JSON, such as ["a", "b"] or {"a": 1}.`, [field.name]);
  }
}

/** @param {HTMLFormElement} form */
export function bodyOf(form) {
  /** @type {Record<string, any>} */
  const body = {};
  for (const field of form.elements) {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLSelectElement || field instanceof HTMLTextAreaElement)) continue;
    if (!field.name || field.value === (field.dataset.initial ?? "")) continue;
    const [name, ...inner] = field.name.split(".");
    body[name] = inner.length > 0 ? { ...body[name], [inner.join(".")]: valueOf(field) } : valueOf(field);
  }
  return body;
}

/**
 * Moves values into the braces of a path.
 * @param {string} path
 * @param {Record<string, any>} values
 */
function fill(path, values) {
  return path.replace(/\{(\w+)\}/g, (_, name) => {
    const value = encodeURIComponent(values[name]);
    delete values[name];
    return value;
  });
}

/** @param {HTMLFormElement} form */
function headersOf(form) {
  /** @type {Record<string, string>} */
  const headers = {};
  const token = form.querySelector("[data-bearer]");
  if (token instanceof HTMLInputElement) headers.Authorization = `Bearer ${encodeURI(token.value.trim())}`;
  if (form.dataset.key) headers["Idempotency-Key"] = form.dataset.key;
  if (form.dataset.invitation) headers["Usher-Invitation"] = form.dataset.invitation;
  return headers;
}

/** @param {SubmitEvent} event */
export async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.call) return;
  event.preventDefault();
  const how = { ...form.dataset, ...event.submitter?.dataset };
  if (how.confirm && !(await confirmed(how.confirm, event.submitter?.textContent ?? "go ahead"))) return;
  await attempt(form, async () => {
    const [method, pattern] = (how.call ?? "").split(" ");
    const body = bodyOf(form);
    const path = fill(pattern, body);
    const answer = await call(method, path, Object.keys(body).length > 0 ? body : undefined, headersOf(form));
    // Going back to the form and sending it again is meant as another request.
    if (form.dataset.key) form.dataset.key += "+";
    if (how.then) return location.assign(fill(how.then, answer));
    form.reset();
    toast([how.done, ...(answer.warnings ?? [])].join(". "), Boolean(answer.warnings));
    await refresh();
  });
}
