// Shows the plan of a change. Only the plan that is on show can be applied.

import { call } from "./api.js";
import { find, make } from "./dom.js";
import { attempt, showRefusal } from "./feedback.js";
import { bodyOf } from "./values.js";

/**
 * @typedef {{field: string, from?: unknown, to?: unknown, drift?: boolean}} Difference
 * @typedef {{stage: string, action: string, changes: Difference[] | null, tasks?: {title: string}[]}} Step
 * @typedef {{id: string, steps: Step[] | null, dependants?: unknown[], failure?: {detail: string}}} Plan
 */

const wish = find("#wish", HTMLFormElement);

/** @param {Difference} change */
function difference({ field, from, to, drift }) {
  return [
    make("span", "hunk", `${field}${drift ? " (changed outside Usher)" : ""}\n`),
    from === undefined ? "" : make("span", "removed", `- ${JSON.stringify(from)}\n`),
    to === undefined ? "" : make("span", "added", `+ ${JSON.stringify(to)}\n`),
  ];
}

/** @param {Step} planned */
function step({ stage, action, changes, tasks }) {
  return make("div", "step",
    make("h3", "", `${stage} `, make("span", `state ${action}`, action)),
    changes?.length ? make("pre", "diff", ...changes.flatMap(difference)) : "",
    ...(tasks ?? []).map((task) => make("p", "notice warn", `This needs an approval first: ${task.title}`)));
}

/** @param {Plan | null} plan */
function show(plan) {
  find("#plan", HTMLElement).hidden = !plan;
  find("#no-plan", HTMLElement).hidden = Boolean(plan);
  if (!plan) return;
  find("#plan .problem", HTMLElement).hidden = true;
  const notes = [];
  if (plan.failure) notes.push(make("p", "notice bad", `It would be refused: ${plan.failure.detail}`));
  else if (!plan.steps?.length) notes.push(make("p", "notice", "No stage would change."));
  if (plan.dependants) notes.push(make("p", "notice warn", "Other requests use this one, and are updated if its outputs change."));
  find("#steps", HTMLElement).replaceChildren(...(plan.steps ?? []).map(step), ...notes);
  find("#plan-id", HTMLInputElement).value = plan.id;
  find("#apply", HTMLButtonElement).disabled = Boolean(plan.failure);
}

/**
 * Asks again if a value was corrected meanwhile, so that an answer about the old one is never shown.
 * @returns {Promise<void>}
 */
async function askForPlan() {
  const asked = bodyOf(wish);
  const answer = call("PATCH", `/job/${wish.dataset.request}?dry_run=true`, asked);
  await Promise.allSettled([answer]);
  if (JSON.stringify(asked) !== JSON.stringify(bodyOf(wish))) return askForPlan();
  show(await answer);
}

find("#plan", HTMLFormElement).addEventListener("outdated", (event) => {
  show(null);
  if (event instanceof CustomEvent) showRefusal(wish, event.detail);
});
wish.addEventListener("input", () => show(null));
wish.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(wish, askForPlan);
});
