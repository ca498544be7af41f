// What every page does.

import { submit } from "./forms.js";
import { keepCurrent } from "./live.js";

document.addEventListener("submit", submit);
keepCurrent();
