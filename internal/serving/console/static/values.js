// What a form's fields hold, as the API takes it. A field named a.b is b in the
// object a. The page says the rest, in attributes:
//
//   data-initial   a field that holds this, or without it nothing, is left out
//   data-json      it holds JSON, and not a string
//   data-nullable  emptying it sends null
//   data-exact     the JSON to send while it is untouched, for a value that a field cannot hold as it is
//   data-line      Enter sends the form, unless the text area has several lines

import { parseExactly, Refusal } from "./api.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/**
 * @param {unknown} element
 * @returns {element is Field}
 */
function isField(element) {
  return element instanceof HTMLInputElement || element instanceof HTMLSelectElement || element instanceof HTMLTextAreaElement;
}

/** @param {Field} field */
function isEdited(field) {
  if (!(field instanceof HTMLSelectElement)) return field.value !== field.defaultValue && field.type !== "checkbox";
  return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
}

/**
 * Reports whether anything has been typed or chosen.
 * @param {Element} within
 */
export function hasEdits(within) {
  return [...within.querySelectorAll("*")].filter(isField).some(isEdited);
}

/**
 * Returns the fields that have been typed or chosen in, but for those that hold a secret.
 * @param {HTMLFormElement} form
 */
export function editedIn(form) {
  return [...form.elements].filter(isField).filter((field) => isEdited(field) && !isSecret(field));
}

/** @param {Field} field */
const isSecret = (field) => field.matches(".secret, [type=password], [data-bearer]");

/**
 * Enters values into the untouched fields of those names that can take them.
 * @param {HTMLFormElement} form
 * @param {{name: string, value: string}[]} values
 */
export function enter(form, values) {
  for (const { name, value } of values) {
    const field = form.elements.namedItem(name);
    if (!isField(field) || isSecret(field) || isEdited(field)) continue;
    if (field instanceof HTMLSelectElement && ![...field.options].some((option) => option.value === value)) continue;
    field.value = value;
    field.closest("details")?.setAttribute("open", "");
    explain(field);
  }
}

/**
 * Has a field that does not match its pattern say what it takes, in the words of its title.
 * @param {unknown} field
 */
export function explain(field) {
  if (!(field instanceof HTMLInputElement)) return;
  field.setCustomValidity(field.validity.patternMismatch ? `${field.title}, not “${field.value}”.` : "");
}

/** @param {Field} field */
function valueOf(field) {
  const { exact, json, nullable } = field.dataset;
  if (exact && !isEdited(field)) return parseExactly(exact);
  if (field.value === "" && (json ?? nullable) !== undefined) return null;
  // Sent as it was typed, a number loses no digits; the API converts it.
  if (json === undefined) return field.value;
  try {
    return parseExactly(field.value);
  } catch {
    throw new Refusal(`Write ${field.name} as JSON, such as ["a", "b"] or {"a": 1}.`, [field.name]);
  }
}

/** @param {HTMLFormElement} form */
export function bodyOf(form) {
  /** @type {Record<string, any>} */
  const body = {};
  for (const field of [...form.elements].filter(isField)) {
    if (!field.name || field.value === (field.dataset.initial ?? "")) continue;
    const [name, ...inner] = field.name.split(".");
    body[name] = inner.length > 0 ? { ...body[name], [inner.join(".")]: valueOf(field) } : valueOf(field);
  }
  return body;
}

/** @param {KeyboardEvent} event */
export function sendOnEnter(event) {
  const field = event.target;
  if (!(field instanceof HTMLTextAreaElement && "line" in field.dataset) || field.value.includes("\n")) return;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field.form?.querySelector("button")?.click();
}

/**
 * A spreadsheet's cell is copied with a line break at its end, which a field of one line would hide.
 * @param {ClipboardEvent} event
 */
export function pasteOneLine(event) {
  const field = event.target;
  const line = /^([^\r\n]+)\r?\n$/.exec(event.clipboardData?.getData("text/plain") ?? "")?.[1];
  if (!line || !(field instanceof HTMLTextAreaElement) || field.rows !== 1 || field.value.includes("\n")) return;
  // No other way of inserting text can be undone.
  if (document.execCommand("insertText", false, line)) event.preventDefault();
}
