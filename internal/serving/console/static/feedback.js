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
  form.querySelector(".problem")?.setAttribute("hidden", "");
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  form.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    showRefusal(form, error);
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * Says why in the form, if that has a place for it and is still on the page.
 * @param {HTMLFormElement} form
 * @param {unknown} error
 */
export function showRefusal(form, error) {
  if (!(error instanceof Refusal)) throw error;
  const problem = form.querySelector(".problem");
  if (!problem?.isConnected) return toast(error.message, true);
  problem.textContent = error.message;
  problem.removeAttribute("hidden");
  for (const name of error.fields) {
    const field = form.elements.namedItem(name);
    if (!(field instanceof HTMLElement)) continue;
    problem.textContent = withLabel(problem.textContent, name, field);
    field.ariaInvalid = "true";
    field.closest("details")?.setAttribute("open", "");
    field.focus();
  }
  problem.scrollIntoView({ block: "nearest" });
}

/**
 * Has a message that begins with the API's name for a field begin with the page's.
 * @param {string} message
 * @param {string} name
 * @param {HTMLElement} field
 */
function withLabel(message, name, field) {
  const label = field.closest(".field")?.querySelector("span")?.firstChild?.textContent?.trim();
  return label && message.toLowerCase().startsWith(`${name}: `) ? label + message.slice(name.length) : message;
}
