// Nested values as trees. A value has a `kind`, its `text` or its `members`, and perhaps a `mark`.

import { h } from "./dom.js";
import { counted } from "./wording.js";

const OPEN_DEPTH = 1;
const LINE_LENGTH = 120;

export function recordTree(record) {
  return h(".tree", record.members ? members(record, 0) : scalar(record));
}

function members(value, depth) {
  const rest = value.size - value.members.length;
  return [
    value.members.map(([key, member]) => branch(key, member, depth)),
    rest > 0 && h(".leaf.null", `${counted(rest, "more member")}`),
  ];
}

/** A closed branch shows its content on one line, and builds its children only when it is opened. */
function branch(key, value, depth) {
  const name = h("span.key", key);
  if (!value.members?.length) return h(".leaf", { class: value.mark }, name, scalar(value));
  const size = value.kind === "array" && h("span.size", `[${value.size}]`);
  const element = h(
    "details",
    { class: value.mark },
    h("summary", name, size, h("span.glimpse", oneLine(value))),
  );
  const fill = () =>
    element.children.length === 1 && element.append(h(".members", members(value, depth + 1)));
  element.addEventListener("toggle", fill);
  if ((depth < OPEN_DEPTH && value.members.some(([, member]) => member.members)) || hasMarkBelow(value)) {
    element.open = true;
    fill();
  }
  return element;
}

export function hasMarkBelow(value) {
  return value.members?.some(([, member]) => member.mark || hasMarkBelow(member));
}

export function scalar(value) {
  return h("span.value", { class: value.kind }, value.members ? oneLine(value) : spelled(value));
}

function spelled({ kind, text }) {
  return kind === "string" ? JSON.stringify(text) : text;
}

export function oneLine(value) {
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
      h(
        "summary",
        h("b", reason),
        h("span", file && `${file.split("/").at(-1)}, ${unit} ${number} · `, step),
      ),
      recordTree(record),
    ),
  );
}
