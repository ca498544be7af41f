// The builder's draft. The server makes each edit and renders the result; this
// module holds the state in between, and its history.
//
// Edits go through one outbox, in order, and saving is one of them. What was typed
// stays there until the server has answered it, so no save can pass it.

import { fetchPage, Refusal } from "./api.js";
import { find } from "./dom.js";
import { toast } from "./feedback.js";
import { samePlace, showValues } from "./fields.js";
import { morph } from "./morph.js";
import { shelve, shelved } from "./shelf.js";
import { steadily } from "./steady.js";

/**
 * @typedef {object} Bench
 * @property {Record<string, string>} [files]
 * @property {Record<string, string>} [files_base64]
 * @property {string} name
 * @property {string} origin
 * @property {number} base
 * @property {string} stage
 * @property {object[]} [refused]
 *
 * @typedef {object} Edit
 * @property {string} op
 * @property {string} [stage]
 * @property {string} [field]
 * @property {string} [value]
 * @property {string} [before]
 * @property {boolean} [expression]
 * @property {object} [choices]
 */

const main = find("#main", HTMLElement);
const message = find("#message", HTMLInputElement);

/** @type {() => Bench} */
const rendered = () => JSON.parse(find("#builder", HTMLElement).dataset.bench ?? "{}");

/**
 * Leaves out what is merely on show.
 * @param {Bench} bench
 */
const content = (bench) => JSON.stringify([bench.name, bench.base, bench.files, bench.files_base64, bench.refused]);

/** @param {Edit} edit */
const isTyped = (edit) => ["type", "set", "rename", "name"].includes(edit.op);

let bench = rendered();
/** The draft as it was opened or last saved. */
let stored = bench;
/** @type {Record<string, Bench[]>} */
let steps = { undo: [], redo: [] };
/** @type {Edit[]} */
let outbox = [];
/** The edit that is still being typed. @type {Edit | undefined} */
let typing;
/** @type {Promise<void> | undefined} */
let delivery;

const unsent = () => [...outbox, ...(typing ? [typing] : [])].filter(isTyped);

export const unsaved = () => unsent().length > 0 || content(bench) !== content(stored);

/** Puts the draft where a reload finds it. */
export const keep = () => shelve(stored.origin, unsaved() ? { bench, unsent: unsent(), message: message.value } : null);

/** Takes up the draft that this tab had left unsaved, if there is one. */
export function restore() {
  const draft = shelved(stored.origin);
  if (draft) {
    [bench, outbox, message.value] = [draft.bench, draft.unsent, draft.message];
    find("#restored", HTMLElement).hidden = false;
    edit({ op: "" });
  }
  showValues(unsent());
}

/**
 * Notes an edit that is not finished yet.
 * @param {Edit} change
 */
export function type(change) {
  if (typing && !samePlace(typing, change)) finishTyping();
  typing = { ...change, before: typing?.before ?? change.before };
  keep();
}

export function finishTyping() {
  if (typing) edit();
}

/**
 * Sends what has been typed and then the changes. It resolves when they are made or have failed.
 * @param {Edit[]} changes
 */
export function edit(...changes) {
  if (typing) outbox.push(typing);
  typing = undefined;
  outbox.push(...changes.filter(({ op }) => op !== "save" || !outbox.some((other) => other.op === op)));
  return (delivery ??= deliver());
}

export async function discardUnsent() {
  await delivery;
  outbox = [];
  showValues([]);
  await edit({ op: "" });
}

async function deliver() {
  main.ariaBusy = "true";
  try {
    do await deliverFirst();
    while (outbox.length > 0);
  } catch (error) {
    const saveAt = outbox.findIndex(({ op }) => op === "save");
    // A press that did nothing must not take effect later.
    outbox = outbox.filter(isTyped);
    showTrouble(error, saveAt);
    keep();
  } finally {
    delivery = undefined;
    main.ariaBusy = null;
  }
}

async function deliverFirst() {
  const change = outbox[0];
  // Undo, redo and revert only choose which state is rendered.
  const earlier = change.op === "revert" ? stored : steps[change.op]?.at(-1);
  if (change.op in steps && !earlier) {
    outbox.shift();
    return toast(`There is nothing to ${change.op}`);
  }
  const before = bench;
  const fresh = await render(earlier ?? bench, earlier ? { op: "" } : change);
  outbox.shift();
  steadily(() => morph(main, fresh));
  bench = rendered();
  find("#trouble", HTMLElement).hidden = true;
  remember(change, before);
  if (change.op === "rename" && bench.stage === change.value) {
    for (const later of [...outbox, typing]) if (later && later.stage === change.stage) later.stage = bench.stage;
  }
  showValues(unsent());
  if (document.getElementById("saved")) finishSaving();
  keep();
}

/**
 * @param {Bench} from
 * @param {Edit} change
 */
async function render(from, change) {
  const fresh = await fetchPage("/ui/builder", { method: "POST", body: JSON.stringify({ bench: from, edit: change }) });
  if (fresh.signedOut) throw new Refusal("Sign in again, and then press Try again.");
  if (!fresh.response.ok) throw new Refusal(fresh.detail);
  return fresh.main;
}

/**
 * @param {Edit} change
 * @param {Bench} before
 */
function remember(change, before) {
  if (change.op in steps) {
    steps[change.op].pop();
    steps[change.op === "undo" ? "redo" : "undo"].push(before);
  } else if (content(before) !== content(bench)) {
    steps = { undo: [...steps.undo, before], redo: [] };
  }
}

/** The saved revision is what Back and a reload now open. The page stays if it has more to say. */
function finishSaving() {
  shelve(stored.origin, null);
  [stored, steps, message.value] = [bench, { undo: [], redo: [] }, ""];
  find("#restored", HTMLElement).hidden = true;
  history.replaceState(null, "", `?${new URLSearchParams({ from: `${stored.origin}:${stored.base}` })}`);
  const next = document.querySelector("#saved[data-leave] a");
  if (next instanceof HTMLAnchorElement && !unsaved()) location.assign(next.href);
}

/**
 * @param {unknown} error
 * @param {number} saveAt The place of a save among the edits that failed, or -1. Only the first was sent.
 */
function showTrouble(error, saveAt) {
  find("#trouble-text", HTMLElement).textContent = [
    saveAt > 0 ? "Nothing was saved." : "",
    (error instanceof Error ? error.message : String(error)).replace(/\.?$/, "."),
    "Your draft is kept, with all that you typed.",
    saveAt === 0 ? "It may not have been saved; saving it again is safe." : "",
  ].join(" ").trim();
  find("#discard-unsent", HTMLElement).hidden = outbox.length === 0;
  find("#trouble", HTMLElement).hidden = false;
}
