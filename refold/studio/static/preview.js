// The three views of a preview: records as trees, as a table, and their fields.

import { emptyState, h, show } from "./dom.js";
import { openValue, opener, widthNote } from "./finding.js";
import { hasMarkBelow, recordTree, scalar } from "./trees.js";
import { counted, number, percent } from "./wording.js";

const FIRST_LINES = 30;
const LINE_PIXELS = 20;
const FITTING_CHARACTERS = 36; // in a cell of the table

export function recordsView({ records, shows, counts, fieldCounts }, session) {
  if (!records.length) return noRecords();
  const open = (pair, side) => opener(session, side, pair.rows[side]);
  const tree = (pair, side) => pair[side] && recordTree(pair[side], open(pair, side));
  function index(pair) {
    const onclick = () => open(pair, pair.after ? "after" : "before")([]);
    return h(
      "button.index",
      { title: "Open the whole record", onclick },
      pair.before ? pair.rows.before + 1 : "+",
    );
  }
  const lines = Math.max(8, records[0].before?.size ?? 0, records[0].after?.size ?? 0);
  const card = (pair, place) =>
    whenSeen(h("article"), place, lines, () => [index(pair), tree(pair, "after")]);
  const note = widthNote(session, fieldCounts);
  if (shows !== "change") return [note, h(".cards", records.map(card))];
  const row = (pair, place) =>
    whenSeen(h(".comparison", { class: !pair.after && "left-out" }), place, lines, () => [
      index(pair),
      h(".before", tree(pair, "before") ?? h("span.absent", "A new record")),
      h(".after", tree(pair, "after") ?? h("span.absent", "Left out")),
    ]);
  const heading = (title, count) => h("div", h("b", title), counted(count, "record"));
  return [
    note,
    h(".comparison.heading", h("span"), heading("Before", counts[0]), heading("After", counts[1])),
    records.map(row),
  ];
}

/** Builds a later record only when it comes near the screen: every keystroke redraws them all. */
function whenSeen(element, place, lines, content) {
  element.style.setProperty("--guess", `${lines * LINE_PIXELS}px`);
  if (place * lines < FIRST_LINES) return show(element, content());
  element.classList.add("later");
  element.addEventListener("contentvisibilityautostatechange", (event) => {
    if (!event.skipped && !element.firstChild) show(element, content());
  });
  return element;
}

export function tableView({ records, fields, statistics, fieldCounts }, session) {
  const heading = (field) =>
    h(
      "th",
      { class: field.mark },
      h("b", field.name),
      h("span.type", field.type),
      statistics && [nulls(statistics[field.path]), bars(statistics[field.path])],
    );
  const pairs = records.filter((pair) => pair.after);
  const table = recordTable(
    fields[1].map((field) => [field.name, heading(field)]),
    pairs.map((pair) => pair.after),
    (row, keys) => opener(session, "after", pairs[row].rows.after)(keys),
  );
  return [widthNote(session, fieldCounts.slice(1)), table];
}

/** `columns` are pairs of a field's name and its heading. */
export function recordTable(columns, records, open = (row, keys) => openValue(records[row], keys)) {
  function row(record, index) {
    const values = new Map(record.members);
    return h(
      "tr",
      columns.map(([name]) => cell(values.get(name), () => open(index, [name]))),
    );
  }
  return h(
    "table.records",
    h(
      "thead",
      h(
        "tr",
        columns.map(([, heading]) => heading),
      ),
    ),
    h("tbody", records.map(row)),
  );
}

function cell(value, onclick) {
  if (!value) return h("td");
  const opens = value.members?.length > 0 || value.text?.length > FITTING_CHARACTERS;
  return h(
    "td",
    { class: (value.mark === "changed" || hasMarkBelow(value)) && "changed" },
    opens ? h("button.open", { title: "Open the whole value", onclick }, scalar(value)) : scalar(value),
  );
}

export function fieldsView({ fields: [before, after], statistics, shows, fieldCounts }, session) {
  const name = (field, depth) =>
    h(
      "td.name",
      { style: { paddingLeft: `${12 + depth * 16}px` } },
      h("b", field.name),
      h("span.type", field.type),
    );
  const lines = (fields, cells, depth = 0) =>
    fields.flatMap((field) => [
      h("tr", { class: field.mark }, name(field, depth), cells(field)),
      ...lines(field.children, cells, depth + 1),
    ]);
  const table = (headings, fields, cells) =>
    h(
      "table.fields",
      h(
        "thead",
        h(
          "tr",
          headings.map((text) => h("th", text)),
        ),
      ),
      h("tbody", lines(fields, cells)),
    );
  const figures = ({ path }) => {
    const own = statistics?.[path];
    return [
      h("td.nulls", nulls(own)),
      h("td.distribution", own && h("div", bars(own), h("span.summary", summary(own)))),
    ];
  };
  const isChange = shows === "change";
  const schemas = h(
    ".schemas",
    isChange && table(["Before"], before, () => null),
    table([isChange ? "After" : "Field", "Nulls", "Distribution"], after, figures),
  );
  return [widthNote(session, fieldCounts), schemas];
}

function noRecords() {
  return emptyState("table", "No records", "No record of the sample comes this far.");
}

function nulls(statistics) {
  if (!statistics) return null;
  const share = statistics.count ? statistics.nulls / statistics.count : 0;
  const title = `${number(statistics.nulls)} of ${number(statistics.count)} values are null`;
  return h(
    ".filled",
    { title },
    h("span.meter", h("i", { style: { width: `${(1 - share) * 100}%` } })),
    h("span", `${percent(share)} null`),
  );
}

function bars(statistics) {
  if (!statistics) return null;
  const bins = statistics.histogram.length > 1 ? statistics.histogram : statistics.top;
  const tallest = Math.max(...bins.map(([, count]) => count));
  const bar = ([value, count]) =>
    h("i", {
      title: `${statistics.isLength ? "length " : ""}${value}: ${number(count)}`,
      style: { height: `${(count / tallest) * 100}%` },
    });
  return h(".bars", bins.map(bar));
}

function summary({ histogram, range, top, distinct, isLength }) {
  if (!range) return "";
  if (isLength || histogram.length) return `${isLength ? "length " : ""}${[...new Set(range)].join(" to ")}`;
  return `${number(distinct)} distinct: ${top.map(([value]) => value || '""').join(", ")}`;
}
