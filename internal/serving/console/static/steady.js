// Keeps a press from landing on something other than what it was aimed at, while
// the page changes under the pointer.

import { around } from "./dom.js";

/** How long a button that has come under the pointer takes no click. */
const holdMs = 800;
/** How long after it last moved the pointer still counts as aiming. */
const aimMs = 1500;

const pointer = { x: -1, y: -1, movedAt: -Infinity };

/** Returns the buttons of the row or card under the pointer. */
function buttonsInReach() {
  const item = document.elementFromPoint(pointer.x, pointer.y)?.closest("tr, li, .card, .notice, .heading");
  return [...(item?.querySelectorAll("form[data-call] button") ?? [])];
}

/**
 * Returns what the server has put into a button's call.
 * @param {Element} button
 */
function meaningOf(button) {
  const form = button.closest("form");
  const given = [...(form?.querySelectorAll("[type=hidden]") ?? [])].map((field) => field.getAttribute("value"));
  return JSON.stringify([form?.dataset.call, form?.dataset.ifMatch, given]);
}

/** @param {Element} button */
function hold(button) {
  button.ariaBusy = "true";
  for (const earlier of button.getAnimations()) earlier.cancel();
  button.animate({ opacity: [0.2, 0.6] }, holdMs).onfinish = () => (button.ariaBusy = null);
}

/**
 * Changes the page. The field in use stays where it is on the screen, as far as scrolling
 * allows, and a button that is new to the pointer's row or card is held for a moment.
 * @param {() => void} change
 */
export function steadily(change) {
  const seen = new Map(buttonsInReach().map((button) => [button, meaningOf(button)]));
  const field = document.querySelector("main :is(input, textarea, select):focus");
  const top = field?.getBoundingClientRect().top ?? -1;
  change();
  if (field?.isConnected && top >= 0 && top < innerHeight) scrollBy(0, field.getBoundingClientRect().top - top);
  for (const button of buttonsInReach()) {
    if (seen.get(button) !== meaningOf(button)) hold(button);
  }
}

/** Reports whether the pointer is on its way to a button, so that an update had better wait. */
export function isAiming() {
  return performance.now() - pointer.movedAt < aimMs && buttonsInReach().length > 0;
}

/** @param {PointerEvent} event */
function follow({ type, clientX, clientY }) {
  Object.assign(pointer, { x: clientX, y: clientY });
  if (type === "pointermove") pointer.movedAt = performance.now();
}

/**
 * The second click of a double click is never meant as a second action, nor as the answer to a question.
 * @param {MouseEvent} event
 */
function screen(event) {
  const button = around(event, ":is(form[data-call], #confirm) button");
  const byPointer = event.detail > 0;
  if (button && byPointer && (event.detail > 1 || button.ariaBusy)) event.preventDefault();
}

export function watchPointer() {
  document.addEventListener("pointermove", follow);
  document.addEventListener("pointerdown", follow);
  document.addEventListener("click", screen, { capture: true });
}
