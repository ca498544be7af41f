// The builder's draft. The server makes each edit and renders the result; this
// module holds the state in between, and its history.

import { call, fetchPage, Refusal } from "./api.js";
import { find } from "./dom.js";
import { toast } from "./feedback.js";
import { morph } from "./morph.js";

/**
 * @typedef {object} Bench
 * @property {Record<string, string>} files
 * @property {Record<string, string>} [files_base64]
 * @property {string} name
 * @property {string} origin
 * @property {number} head
 * @typedef {{op: string, stage?: string, field?: string, value?: string, key?: string, expression?: boolean}} Edit
 */

/** How long typing must pause before the HCL is read again. */
const pauseMs = 600;

const main = find("#main", HTMLElement);

/** @type {() => Bench} */
const rendered = () => JSON.parse(find("#builder", HTMLElement).dataset.bench ?? "{}");

let bench = rendered();
let savedFiles = JSON.stringify(bench.files);
/** @type {Bench[]} */
const history = [];
/** What has been typed into each file and not yet sent. @type {Record<string, string>} */
let typed = {};
let pause = 0;
/** Edits are made one after another, each on the result of the last. */
let last = Promise.resolve();
let waiting = 0;

/**
 * @param {string} file
 * @param {string} text
 */
export function type(file, text) {
  typed[file] = text;
  clearTimeout(pause);
  pause = setTimeout(() => edit({ op: "" }), pauseMs);
}

export function unsaved() {
  return JSON.stringify({ ...bench.files, ...typed }) !== savedFiles;
}

/** @param {() => Promise<void>} work */
function inTurn(work) {
  waiting++;
  main.ariaBusy = "true";
  last = last.then(work).catch((error) => toast(error.message, true)).finally(() => {
    if (--waiting === 0) main.ariaBusy = null;
  });
  return last;
}

/**
 * Shows the server's values in the fields, except in one that is being typed in.
 * @param {boolean} keepEditor
 */
function showValues(keepEditor) {
  for (const field of main.querySelectorAll("[data-op], #text")) {
    const inUse = field.id === "text" ? keepEditor : field === document.activeElement;
    if (field instanceof HTMLInputElement && field.type === "checkbox") field.checked = field.defaultChecked;
    else if (inUse) continue;
    else if (field instanceof HTMLSelectElement) for (const option of field.options) option.selected = option.defaultSelected;
    else if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
      if (field.value !== field.defaultValue) field.value = field.defaultValue;
    }
  }
}

/**
 * @param {Bench} from
 * @param {Edit} edit
 */
async function render(from, edit) {
  clearTimeout(pause);
  const sent = { ...typed };
  const body = JSON.stringify({ bench: { ...from, files: { ...from.files, ...sent } }, edit });
  const fresh = await fetchPage("/ui/builder", { method: "POST", body });
  if (!fresh.response.ok) throw new Refusal(fresh.detail);
  typed = Object.fromEntries(Object.entries(typed).filter(([file, text]) => sent[file] !== text));
  morph(main, fresh.main);
  bench = rendered();
  showValues((find("#text", HTMLElement).dataset.file ?? "") in typed);
}

/** @param {Edit} change */
export function edit(change) {
  return inTurn(async () => {
    const before = bench;
    await render(bench, change);
    if (JSON.stringify(before.files) !== JSON.stringify(bench.files)) history.push(before);
  });
}

export function undo() {
  return inTurn(async () => {
    const earlier = history.at(-1);
    if (!earlier) return toast("There is nothing to undo");
    typed = {};
    await render(earlier, { op: "" });
    history.pop();
  });
}

/**
 * Stores a revision, unless someone else has since the template was opened.
 * @param {string} message
 */
export async function save(message) {
  await last;
  const files = { ...bench.files, ...typed };
  const path = `/templates/${encodeURIComponent(bench.name)}`;
  const expected = bench.name === bench.origin ? bench.head : 0;
  await call("POST", path, { files, files_base64: bench.files_base64, message }, { "If-Match": `"${expected}"` });
  savedFiles = JSON.stringify(files);
  location.assign(`/ui${path}`);
}
