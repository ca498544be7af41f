// Turns what is pressed, typed and dragged in the builder into edits. Whatever
// can be dragged can also be done with a button.

import { edit, save, type, undo, unsaved } from "./bench.js";
import { around, find } from "./dom.js";
import { drag } from "./drag.js";
import { attempt } from "./feedback.js";

const builder = find("#builder", HTMLElement);

/** @param {Element} element */
const stageOf = (element) => element.closest("[data-stage]")?.getAttribute("data-stage") ?? undefined;

/**
 * Makes an edit and moves the focus to the stage's form, where the next is likely.
 * @param {import("./bench.js").Edit} change
 */
async function inspect(change) {
  await edit(change);
  const next = document.getElementById("inspected") ?? document.querySelector("[data-kind]");
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}

/**
 * Selects the line that a problem is about.
 * @param {DOMStringMap} place
 */
async function showLine(place) {
  const line = Number(place.line);
  await edit({ op: "show", value: place.in });
  const editor = find("#text", HTMLTextAreaElement);
  const lines = editor.value.split("\n");
  const end = lines.slice(0, line).join("\n").length;
  editor.focus();
  editor.setSelectionRange(end - (lines[line - 1] ?? "").length, end);
  editor.scrollTop = (editor.scrollHeight * line) / lines.length - editor.clientHeight / 2;
}

builder.addEventListener("click", (event) => {
  const problem = around(event, "[data-line]");
  const kind = around(event, "[data-kind]")?.getAttribute("data-kind");
  const node = around(event, ".node");
  if (kind) inspect({ op: "add", value: kind });
  else if (node) inspect({ op: "select", stage: stageOf(node) });
  else if (problem instanceof HTMLElement) showLine(problem.dataset);
  else if (around(event, "#undo")) undo();
});

builder.addEventListener("keydown", (event) => {
  const node = around(event, ".node");
  const op = { "Enter": "select", " ": "select", "Delete": "remove" }[event.key];
  if (!node || !op) return;
  event.preventDefault();
  inspect({ op, stage: stageOf(node) });
});

builder.addEventListener("pointerdown", async (event) => {
  if (event.button !== 0) return;
  const kind = around(event, "[data-kind]:enabled")?.getAttribute("data-kind");
  if (kind && (await drag(event, kind, [find("#canvas", HTMLElement)]))) inspect({ op: "add", value: kind });

  const from = around(event, ".handle")?.closest(".node");
  if (!from) return;
  const valid = from.getAttribute("data-targets")?.split(" ") ?? [];
  const targets = [...builder.querySelectorAll(".node")].filter((node) => valid.includes(stageOf(node) ?? ""));
  const to = await drag(event, `from ${stageOf(from)}`, targets);
  if (to) inspect({ op: "select", stage: stageOf(to), value: stageOf(from) });
});

builder.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement && target.dataset.file) type(target.dataset.file, target.value);
});

builder.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLElement) || !target.dataset.op) return;
  const field = target.closest("[data-field]")?.getAttribute("data-field") ?? undefined;
  const { value } = /** @type {HTMLInputElement} */ (field ? document.getElementById(`value-${field}`) : target);
  const hcl = document.getElementById(`hcl-${field}`);
  // Ticking HCL on an empty field only says how to read what comes next.
  if (target === hcl && value === "") return;
  edit({ op: target.dataset.op, stage: stageOf(target), field, value, expression: hcl instanceof HTMLInputElement && hcl.checked });
});

builder.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const { op } = form.dataset;
  if (form.id === "save") {
    event.preventDefault();
    attempt(form, () => save(find("#message", HTMLInputElement).value));
  } else if (op) {
    event.preventDefault();
    const stage = stageOf(form);
    (stage ? inspect : edit)({ ...Object.fromEntries(new FormData(form, event.submitter)), op, stage });
    form.reset();
  }
});

addEventListener("beforeunload", (event) => {
  if (unsaved()) event.preventDefault();
});
