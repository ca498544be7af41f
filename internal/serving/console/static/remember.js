// Keeps what is typed into a form with data-remember, but for secrets, through a reload
// and through Back. A new visit to the page is a new entry of the history, and starts afresh.

import { toast } from "./feedback.js";
import { editedIn, enter } from "./values.js";

export function remember() {
  const form = document.querySelector("form[data-remember]");
  if (!(form instanceof HTMLFormElement)) return;
  if (!history.state) history.replaceState(Math.random(), "");
  const key = JSON.stringify(["form", history.state, document.getElementById("me")?.textContent, form.dataset.remember]);
  try {
    enter(form, JSON.parse(sessionStorage.getItem(key) ?? "[]"));
  } catch {
    // A browser that stores nothing says so below, once there is something to lose.
  }
  form.addEventListener("input", () => {
    try {
      sessionStorage.removeItem(key);
      sessionStorage.setItem(key, JSON.stringify(editedIn(form).map(({ name, value }) => ({ name, value }))));
    } catch {
      toast("This browser cannot keep what you type if you leave the page.", true);
    }
  });
}
