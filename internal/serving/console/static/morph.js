// Brings the page in line with a newer rendering of itself, without disturbing
// the focus, a selection, what is being typed or what has been unfolded.

/** Attributes that belong to the visitor or a script, and not to the server. */
const local = new Set(["open", "aria-busy", "aria-invalid"]);

/** @param {Node} node */
function key(node) {
  // A form's "id" property is hidden by a field of that name; the attribute is not.
  const name = node instanceof Element ? (node.getAttribute("id") ?? node.getAttribute("data-id") ?? node.getAttribute("data-call")) : null;
  return `${node.nodeName} ${name ?? ""}`;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!local.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!local.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLSelectElement && fresh instanceof HTMLSelectElement) morphChoices(old, fresh);
  else morphChildren(old, fresh);
}

/**
 * Keeps the choice on show while it is on offer, unless it was the server's own.
 * @param {HTMLSelectElement} old
 * @param {HTMLSelectElement} fresh
 */
function morphChoices(old, fresh) {
  const kept = !old.selectedOptions[0]?.defaultSelected && [...fresh.options].some((option) => option.value === old.value);
  const { value } = kept ? old : fresh;
  morphChildren(old, fresh);
  if (old.value !== value) old.value = value;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of old.childNodes) unused.set(key(child), [...(unused.get(key(child)) ?? []), child]);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(key(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();

  // Moving an element takes the focus from it, so its siblings move around it.
  const anchor = wanted.findIndex((child) => child.contains(document.activeElement));
  wanted.forEach((child, i) => {
    while (i === anchor && old.childNodes[i] !== child) old.append(old.childNodes[i]);
    if (old.childNodes[i] !== child) old.insertBefore(child, old.childNodes[i] ?? null);
  });
}
