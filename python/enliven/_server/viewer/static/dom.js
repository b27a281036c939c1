// Elements are only made here, and a string always becomes a text node: never markup.

export const $ = (selector, root = document) => root.querySelector(selector);

const isShown = (it) => it !== null && it !== undefined && it !== false && it !== "";

function filled(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    // The page's policy forbids a style attribute, but not this.
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat().filter(isShown));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves an unchanged text alone, so that a reader's selection in it lasts. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const made = new WeakMap();

/** Gives `parent` a child for each item. One whose item is unchanged is kept, with its focus. */
export function setList(parent, items, make) {
  const before = made.get(parent) ?? new Map();
  const now = new Map();
  for (const item of items) {
    let key = JSON.stringify(item);
    while (now.has(key)) key += "+";
    now.set(key, before.get(key) ?? make(item));
  }
  for (const [key, child] of before) if (!now.has(key)) child.remove();
  let place = parent.firstChild;
  for (const child of now.values()) {
    if (child === place) place = place.nextSibling;
    else parent.insertBefore(child, place);
  }
  made.set(parent, now);
}
