// Builds elements. A string child is always a text node, so no data is ever read as markup.

import { ICONS } from "./icons.js";
import { number } from "./wording.js";

const SVG = "http://www.w3.org/2000/svg";
const PAGE_ITEMS = 200;

/** `h("button.primary", {onclick}, "Run")`. The attributes are optional, and false or null children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS(SVG, tag), classes, rest);
}

function filled(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") element.classList.add(...[value].flat().filter(Boolean));
    else element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, rest);
}

export function show(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return parent;
}

const shownStates = new WeakMap();

/** Leaves `parent` alone while `state` is the same, so that its focus, selection or open menu stays. */
export function showFor(parent, state, content) {
  const text = JSON.stringify([state]);
  const isNew = shownStates.get(parent) !== text;
  shownStates.set(parent, text);
  if (isNew) show(parent, content());
  return isNew;
}

export function icon(name) {
  const drawing = svg("path", { d: Object.hasOwn(ICONS, name) ? ICONS[name] : ICONS.plugin });
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, drawing);
}

export function button(label, onclick, { symbol, kind, ...attributes } = {}) {
  return h(
    "button.button",
    { type: "button", class: kind, onclick, ...attributes },
    symbol && icon(symbol),
    label,
  );
}

export function iconButton(symbol, label, onclick, attributes = {}) {
  const described = { type: "button", title: label, "aria-label": label, onclick, ...attributes };
  return h("button.icon-button", described, icon(symbol));
}

/** One of a few choices, `{value: label}`, side by side. */
export function tabs(choices, chosen, onChoose, kind = "segments") {
  const buttons = Object.entries(choices).map(([value, label]) => {
    const state = { role: "tab", "aria-selected": String(value === chosen) };
    return h(
      "button",
      { type: "button", ...state, onclick: () => value !== chosen && onChoose(value) },
      label,
    );
  });
  return h(`.${kind}`, { role: "tablist" }, buttons);
}

/** An option is a value, or a pair of a value and its label. */
export function select(label, options, chosen, onChoose) {
  const listed = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (!listed.some(([value]) => value === chosen)) listed.push([chosen, chosen]);
  return h(
    "select",
    { "aria-label": label, onchange: (event) => onChoose?.(event.target.value) },
    listed.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** A description, with its `code` set apart. */
export function prose(text) {
  return (text ?? "").split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function emptyState(symbol, title, text, ...actions) {
  return h(".empty", icon(symbol), h("h3", title), h("p", prose(text)), actions);
}

export function notice(kind, ...content) {
  return h(
    ".notice",
    { class: kind },
    icon({ error: "warning", done: "check" }[kind] ?? "info"),
    h("div", content),
  );
}

export function searchBox(label, onSearch) {
  const oninput = (event) => onSearch(event.target.value);
  return h(
    "label.search",
    icon("search"),
    h("input", { type: "search", placeholder: label, "aria-label": label, oninput }),
  );
}

/** The first of many items, and a button that draws the next in its place. */
export function paged(items, draw, start = 0) {
  const [end, rest] = [start + PAGE_ITEMS, items.length - start - PAGE_ITEMS];
  function next() {
    const drawn = paged(items, draw, end);
    more.replaceWith(...drawn);
    drawn[0].querySelector("input, button, summary")?.focus();
  }
  const more =
    rest > 0 && button(`Show more of the other ${number(rest)}`, next, { kind: ["quiet", "more"] });
  return [...items.slice(start, end).map((item) => draw(item)), more].filter(Boolean);
}
