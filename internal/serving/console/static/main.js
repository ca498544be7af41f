// What every page does.

import { around } from "./dom.js";
import { sendOnEnter } from "./values.js";
import { leave, submit } from "./forms.js";
import { keepCurrent } from "./live.js";
import { watchPointer } from "./steady.js";

document.addEventListener("submit", submit);
document.addEventListener("focusout", leave);
document.addEventListener("keydown", sendOnEnter);
// A browser cannot say what is wrong with a field that is folded away.
document.addEventListener("invalid", (event) => around(event, "details")?.setAttribute("open", ""), { capture: true });
watchPointer();
keepCurrent();
