// The three views of a preview: records as trees, as a table, and their fields.

import { emptyState, h, show } from "./dom.js";
import { hasMarkBelow, oneLine, recordTree, scalar } from "./trees.js";
import { counted, number, percent } from "./wording.js";

const FIRST_RECORDS = 4;
const MOST_COLUMNS = 60;
const MOST_FIELDS = 500;

export function recordsView({ records, shows, counts }) {
  if (!records.length) return noRecords();
  const card = (pair, place) =>
    whenSeen(h("article"), place, () => [h("span.index", pair.number), recordTree(pair.after)]);
  if (shows !== "change") return h(".cards", records.map(card));
  const side = (record, otherwise) => (record ? recordTree(record) : h("span.absent", otherwise));
  const row = ({ number: index, before, after }, place) =>
    whenSeen(h(".comparison", { class: !after && "left-out" }), place, () => [
      h("span.index", index),
      h(".before", side(before, "A new record")),
      h(".after", side(after, "Left out")),
    ]);
  const heading = (title, count) => h("div", h("b", title), counted(count, "record"));
  return [
    h(".comparison.heading", h("span"), heading("Before", counts[0]), heading("After", counts[1])),
    records.map(row),
  ];
}

/** Builds a later record only when it comes near the screen: every keystroke redraws them all. */
function whenSeen(element, place, content) {
  if (place < FIRST_RECORDS) return show(element, content());
  element.classList.add("later");
  element.addEventListener("contentvisibilityautostatechange", (event) => {
    if (!event.skipped && !element.firstChild) show(element, content());
  });
  return element;
}

export function tableView({ records, fields, statistics }) {
  const columns = fields[1].slice(0, MOST_COLUMNS);
  const heading = (field) =>
    h(
      "th",
      { class: field.mark },
      h("b", field.name),
      h("span.type", field.type),
      statistics && [nulls(statistics[field.path]), bars(statistics[field.path])],
    );
  const rows = records.filter((pair) => pair.after).map((pair) => pair.after);
  const more = fields[1].length - columns.length;
  return recordTable(
    columns.map((field) => [field.name, heading(field)]),
    rows,
    more > 0 && h("th", counted(more, "more field")),
  );
}

/** `columns` are pairs of a field's name and its heading. */
export function recordTable(columns, records, lastHeading) {
  function row(record) {
    const values = new Map(record.members);
    return h(
      "tr",
      columns.map(([name]) => cell(values.get(name))),
    );
  }
  return h(
    "table.records",
    h(
      "thead",
      h(
        "tr",
        columns.map(([, heading]) => heading),
        lastHeading,
      ),
    ),
    h("tbody", records.map(row)),
  );
}

function cell(value) {
  if (!value) return h("td");
  return h(
    "td",
    { class: (value.mark === "changed" || hasMarkBelow(value)) && "changed", title: oneLine(value) },
    scalar(value),
  );
}

export function fieldsView({ fields: [before, after], statistics, shows }) {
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
      h("tbody", lines(fields.slice(0, MOST_FIELDS), cells)),
    );
  const figures = ({ path }) => {
    const own = statistics?.[path];
    return [
      h("td.nulls", nulls(own)),
      h("td.distribution", own && h("div", bars(own), h("span.summary", summary(own)))),
    ];
  };
  const isChange = shows === "change";
  return h(
    ".schemas",
    isChange && table(["Before"], before, () => null),
    table([isChange ? "After" : "Field", "Nulls", "Distribution"], after, figures),
  );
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
