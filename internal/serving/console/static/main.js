// What every page does.

import { around } from "./dom.js";
import { explain, pasteOneLine, sendOnEnter } from "./values.js";
import { abandon, leave, submit } from "./forms.js";
import { keepCurrent } from "./live.js";
import { remember } from "./remember.js";
import { watchPointer } from "./steady.js";

document.addEventListener("submit", submit);
document.addEventListener("focusout", leave);
document.addEventListener("keydown", sendOnEnter);
document.addEventListener("keydown", abandon);
document.addEventListener("paste", pasteOneLine);
document.addEventListener("input", ({ target }) => explain(target));
document.addEventListener("reset", (event) => around(event, "form")?.querySelectorAll("input").forEach((field) => field.setCustomValidity("")));
// A browser cannot say what is wrong with a field that is folded away.
document.addEventListener("invalid", (event) => around(event, "details")?.setAttribute("open", ""), { capture: true });
remember();
watchPointer();
keepCurrent();
