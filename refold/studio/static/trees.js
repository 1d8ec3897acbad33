// Nested values as trees. A value has a `kind`, its `text` or its `members`, and perhaps a `mark`.

import { h, paged } from "./dom.js";
import { counted, fileName, number } from "./wording.js";

const OPEN_DEPTH = 1;
const LINE_LENGTH = 120;

/** `open(keys)` shows the whole of a value of which the server sent only the start. */
export function recordTree(record, open) {
  return h(".tree", record.members ? members(record, [], open) : scalar(record));
}

function opening(text, keys, open) {
  return h("button.open", { type: "button", onclick: () => open(keys) }, text);
}

function members(value, keys, open) {
  const rest = value.size - value.members.length;
  const draw = ([key, member]) => branch(member, [...keys, key], open);
  return [
    open ? value.members.map(draw) : paged(value.members, draw),
    rest > 0 && h(".leaf", opening(`Open all ${number(value.size)}`, keys, open)),
  ];
}

/** A closed branch shows its content on one line, and builds its children only when it is opened. */
function branch(value, keys, open) {
  const name = h("span.key", { title: keys.at(-1) }, keys.at(-1));
  const rest = isCutText(value) && opening(`Open all ${counted(value.size, "character")}`, keys, open);
  if (!value.members?.length) return h(".leaf", { class: value.mark }, name, scalar(value), rest);
  const size = value.kind === "array" && h("span.size", `[${value.size}]`);
  const element = h(
    "details",
    { class: value.mark },
    h("summary", name, size, h("span.glimpse", oneLine(value))),
  );
  const fill = () =>
    element.children.length === 1 && element.append(h(".members", members(value, keys, open)));
  element.addEventListener("toggle", fill);
  const holdsBranches = keys.length <= OPEN_DEPTH && value.members.some(([, member]) => member.members);
  if (holdsBranches || value.isOpen || hasMarkBelow(value)) {
    element.open = true;
    fill();
  }
  return element;
}

const isCutText = (value) => !value.members && value.size > 0;

export function hasMarkBelow(value) {
  return value.members?.some(([, member]) => member.mark || hasMarkBelow(member));
}

export function scalar(value) {
  return h("span.value", { class: value.kind }, value.members ? oneLine(value) : spelled(value));
}

function spelled(value) {
  const text = value.text + (isCutText(value) ? "…" : "");
  return value.kind === "string" ? JSON.stringify(text) : text;
}

function oneLine(value) {
  if (!value.members) return spelled(value);
  const isArray = value.kind === "array";
  const text = value.members.map(([key, member]) => (isArray ? "" : `${key}: `) + oneLine(member)).join(", ");
  const shown = text.length > LINE_LENGTH ? `${text.slice(0, LINE_LENGTH)}…` : text;
  return isArray ? `[${shown}]` : `{${shown}}`;
}

export function rejectList(rejects) {
  return rejects.map(({ file, unit, number, step, reason, record }) =>
    h(
      "details.reject",
      h("summary", h("b", reason), h("span", file && `${fileName(file)}, ${unit} ${number} · `, step)),
      recordTree(record),
    ),
  );
}
