// Questions, confirmations and refusals.

import { Refusal } from "./api.js";
import { find } from "./dom.js";

let toastTimer = 0;

/**
 * @param {string} message
 * @param {boolean} [bad] A refusal stays long enough to be read twice.
 */
export function toast(message, bad = false) {
  const box = find("#toast", HTMLElement);
  box.textContent = message;
  box.classList.toggle("refused", bad);
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), bad ? 12000 : 3000);
}

/**
 * @param {string} question
 * @param {string} verb What the button says that goes ahead.
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb) {
  const dialog = find("#confirm", HTMLDialogElement);
  find("#question", HTMLElement).textContent = question;
  find("#confirmed", HTMLElement).textContent = `Yes, ${verb.toLowerCase()}`;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/**
 * Does a form's work, once at a time, and shows in the form why it was refused.
 * @param {HTMLFormElement} form
 * @param {() => Promise<void>} work
 */
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  const problem = form.querySelector(".problem");
  problem?.setAttribute("hidden", "");
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  form.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (!problem) return toast(error.message, true);
    problem.textContent = error.message;
    problem.removeAttribute("hidden");
    for (const name of error.fields) blame(form.elements.namedItem(name));
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {unknown} field */
function blame(field) {
  if (!(field instanceof HTMLElement)) return;
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}
