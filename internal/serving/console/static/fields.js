// The builder's fields and its editor: what typing into one means, and what each shows.

import { find } from "./dom.js";

/**
 * @typedef {import("./bench.js").Edit} Edit
 * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field
 */

/** What the editor held before its latest change. */
let editorText = "";

/** @param {Element} element */
export const stageOf = (element) => element.closest("[data-stage]")?.getAttribute("data-stage") ?? undefined;

/**
 * @param {unknown} target
 * @returns {target is Field}
 */
export function isField(target) {
  return (target instanceof HTMLInputElement || target instanceof HTMLSelectElement || target instanceof HTMLTextAreaElement) && "op" in target.dataset;
}

/**
 * @param {Edit} a
 * @param {Edit} b
 */
export const samePlace = (a, b) => a.op === b.op && a.stage === b.stage && a.field === b.field;

/**
 * @param {Field} field
 * @returns {Edit}
 */
function placeOf(field) {
  const name = field.dataset.file ?? field.closest("[data-field]")?.getAttribute("data-field") ?? undefined;
  return { op: field.dataset.op ?? "", stage: stageOf(field), field: name };
}

/**
 * Returns the edit that a field's content asks for.
 * @param {Field} field
 * @returns {Edit | undefined}
 */
export function editOf(field) {
  const place = placeOf(field);
  if (place.op === "type") {
    const before = editorText;
    editorText = field.value;
    return { ...place, before, value: field.value };
  }
  if (place.op !== "set") return { ...place, value: field.value };
  const { value } = /** @type {Field} */ (document.getElementById(`value-${place.field}`));
  const hcl = document.getElementById(`hcl-${place.field}`);
  // Ticking HCL on an empty field only says how to read what comes next.
  if (field === hcl && value === "") return undefined;
  return { ...place, value, expression: hcl instanceof HTMLInputElement && hcl.checked };
}

/**
 * @param {Field} field
 * @param {Edit | undefined} unsent
 */
function show(field, unsent) {
  field.ariaInvalid = "refused" in field.dataset ? "true" : null;
  if (field instanceof HTMLSelectElement) {
    field.value = unsent?.value ?? [...field.options].find((option) => option.defaultSelected)?.value ?? "";
  } else if (field instanceof HTMLInputElement && field.type === "checkbox") {
    field.checked = unsent?.expression ?? field.defaultChecked;
  } else if (field.value !== (unsent?.value ?? field.defaultValue)) {
    const caret = field.selectionStart;
    field.value = unsent?.value ?? field.defaultValue;
    if (field === document.activeElement) field.setSelectionRange(caret, caret);
  }
}

/**
 * Gives each field the latest of the edits that are about it, or else the draft's value.
 * @param {Edit[]} unsent
 */
export function showValues(unsent) {
  for (const field of [...document.querySelectorAll("[data-op]")].filter(isField)) {
    const place = placeOf(field);
    show(field, unsent.findLast((edit) => samePlace(edit, place)));
  }
  editorText = find("#text", HTMLTextAreaElement).value;
}
