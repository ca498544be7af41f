// Dragging, by pointer events so that a finger works as a mouse does.

import { make } from "./dom.js";

/** A press that moves less than this many pixels is a click. */
const slack = 6;

/**
 * Follows a press until it ends. Meanwhile the targets are marked, and a label
 * follows the pointer.
 * @param {PointerEvent} start
 * @param {string} label
 * @param {Element[]} targets
 * @returns {Promise<Element | undefined>} The target that it was dropped on.
 */
export function drag(start, label, targets) {
  const ghost = make("div", "ghost", label);
  const over = new AbortController();
  const { signal } = over;
  /** @param {boolean} on */
  const mark = (on) => {
    document.body.classList.toggle("dragging", on);
    for (const target of targets) target.classList.toggle("target", on);
  };

  addEventListener("pointermove", ({ clientX, clientY }) => {
    if (!ghost.isConnected && Math.hypot(clientX - start.clientX, clientY - start.clientY) < slack) return;
    document.body.append(ghost);
    ghost.style.translate = `${clientX}px ${clientY}px`;
    mark(true);
  }, { signal });

  return new Promise((resolve) => {
    /** @param {PointerEvent} end */
    const finish = (end) => {
      const dropped = ghost.isConnected && end.type === "pointerup";
      const under = dropped ? document.elementFromPoint(end.clientX, end.clientY) : null;
      over.abort();
      ghost.remove();
      mark(false);
      resolve(targets.find((target) => target.contains(under)));
    };
    addEventListener("pointerup", finish, { signal });
    addEventListener("pointercancel", finish, { signal });
  });
}
