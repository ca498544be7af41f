// Keeps what was typed into a form that an update removes. A notice quotes it, and
// it is entered into the next new form that makes the same call.

import { find, make } from "./dom.js";
import { editedIn, enter } from "./values.js";

/**
 * The removed forms, each with those that were on the page beside it.
 * @type {Map<HTMLFormElement, {beside: HTMLFormElement[], notice?: HTMLElement}>}
 */
const removed = new Map();

const callingForms = () => [...document.forms].filter((form) => form.dataset.call);

/** @param {HTMLFormElement} form */
const typedIn = (form) => editedIn(form).filter((field) => field.value && !(field instanceof HTMLSelectElement));

/** @param {HTMLFormElement} form */
function announce(form) {
  const quotes = typedIn(form).map((field) => {
    const label = field.ariaLabel ?? field.closest(".field")?.querySelector("span")?.textContent ?? field.name;
    return make("p", "", `${label}: `, make("q", "", field.value));
  });
  const dismiss = make("button", "", "Dismiss");
  const notice = make("div", "card",
    make("p", "notice warn", "What you were filling in has changed or gone. Look again before you act. You had typed:"), ...quotes, dismiss);
  dismiss.addEventListener("click", () => {
    removed.delete(form);
    notice.remove();
  });
  find("#rescued", HTMLElement).append(notice);
  return notice;
}

/** A form that is being sent waits for its answer: if that is good, nothing is lost. */
export function rescue() {
  for (const [form, loss] of removed) {
    if (form.ariaBusy) continue;
    const typed = typedIn(form);
    const heir = callingForms().find((other) => other.dataset.call === form.dataset.call && !loss.beside.includes(other));
    if (typed.length > 0) loss.notice ??= announce(form);
    if (heir) enter(heir, typed);
    if (heir || typed.length === 0) removed.delete(form);
  }
}

/** @param {() => void} change */
export function keepingTyped(change) {
  const beside = callingForms();
  change();
  for (const form of beside) {
    if (!form.isConnected) removed.set(form, { beside });
  }
  rescue();
}
