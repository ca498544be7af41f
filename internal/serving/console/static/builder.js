// Turns what is pressed, typed and dragged in the builder into edits. Whatever
// can be dragged can also be done with a button.

import { discardUnsent, edit, finishTyping, keep, restore, type, unsaved } from "./bench.js";
import { around, find } from "./dom.js";
import { drag } from "./drag.js";
import { confirmed } from "./feedback.js";
import { editOf, isField, stageOf } from "./fields.js";

/** How long typing in the editor must pause before the HCL is read again. */
const pauseMs = 600;

const builder = find("#builder", HTMLElement);
let pause = 0;

/**
 * Makes an edit and moves the focus to where the next is likely, unless it has moved on meanwhile.
 * @param {import("./bench.js").Edit} change
 * @param {string} [id]
 */
async function inspect(change, id = "inspected") {
  const focused = document.activeElement;
  await edit(change);
  if (document.activeElement !== focused && document.activeElement !== document.body) return;
  const next = document.getElementById(id) ?? document.querySelector("[data-kind]");
  if (next instanceof HTMLElement) next.focus({ preventScroll: id === "inspected" });
}

/** @param {string} message */
async function save(message) {
  await edit({ op: "save", value: message });
  if (document.getElementById("edit-refusal")) document.getElementById("newer")?.focus();
}

/** What the buttons do that are in no form, by their IDs. @type {Record<string, () => unknown>} */
const buttons = {
  "undo": () => edit({ op: "undo" }),
  "redo": () => edit({ op: "redo" }),
  "send-again": () => edit({ op: "" }),
  "discard-unsent": discardUnsent,
  "discard-draft": () => edit({ op: "revert" }),
};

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
  // A double click is meant once, and by its second click the button may stand for the next file, offer or value.
  if (event.detail > 1 && around(event, "form button:not([type]), [data-kind]")) return event.preventDefault();
  const problem = around(event, "[data-line]");
  const kind = around(event, "[data-kind]")?.getAttribute("data-kind");
  const node = around(event, ".node");
  const refused = around(event, "[data-correct]");
  if (around(event, "#restored button")) find("#restored", HTMLElement).hidden = true;
  if (kind) inspect({ op: "add", value: kind });
  else if (refused instanceof HTMLElement) inspect({ op: "select", stage: stageOf(refused) }, refused.dataset.correct);
  else if (node) inspect({ op: "select", stage: stageOf(node) });
  else if (problem instanceof HTMLElement) showLine(problem.dataset);
  else buttons[around(event, "button")?.id ?? ""]?.();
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
  clearTimeout(pause);
  const change = isField(target) && editOf(target);
  if (!change) return keep();
  type(change);
  if (change.op === "type") pause = setTimeout(finishTyping, pauseMs);
});

builder.addEventListener("change", finishTyping);
builder.addEventListener("focusout", finishTyping);

// Enter sends a field of one line, even one that was refused before. With Shift it adds a line.
builder.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !isField(target)) return;
  const change = target.matches('[rows="1"], #stage-name') && !target.value.includes("\n") && editOf(target);
  if (!change) return;
  event.preventDefault();
  type(change);
  finishTyping();
});

builder.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.op) return;
  event.preventDefault();
  const { op, confirm } = form.dataset;
  const values = Object.fromEntries(new FormData(form, event.submitter));
  const { value, ...choices } = values;
  if (op === "save") save(String(value));
  else if (op === "merge") inspect({ op, value: String(value), choices }, "store");
  else {
    const stage = stageOf(form);
    if (confirm && !(await confirmed(confirm, "replace it"))) return;
    (stage ? inspect : edit)({ ...values, op, stage });
    form.reset();
  }
});

// A tab that is closed takes its draft with it, and cannot be told from one that is reloaded.
addEventListener("beforeunload", (event) => {
  if (unsaved()) event.preventDefault();
});

restore();
