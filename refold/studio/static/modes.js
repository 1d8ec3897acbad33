// A Field selector's selection in its other mode, with each way in which the records would then differ.

import { isArray, isEach } from "./each.js";
import { freeName, lineage } from "./field_list.js";

export const pathsAndNames = (items) => items.flatMap((item) => (item instanceof Map ? [...item] : [[item]]));
export const item = (path, name) => (name ? new Map([[path, name]]) : path);

export function fieldAt(path, fields) {
  fields.byPath ??= new Map(fields.map((field) => [field.path, field]));
  return fields.byPath.get(String(path).replaceAll("[*]", ""));
}

export function lastName(expression) {
  const names = String(expression).replace(/\{.*?\}/g, "");
  return names.match(/.*\.([A-Za-z_]\w*)/)?.[1] ?? "field";
}

/** In the input's order. A dotted name keeps a field in its record, and an `each` in its array. */
export function asRows(written, fields) {
  if (written instanceof Map) return { selection: written, losses: [] };
  const pairs = pathsAndNames([written].flat());
  const names = new Map(pairs.map(([path, name]) => [fieldAt(path, fields), name]));
  const onTheWay = new Set([...names.keys()].flatMap(lineage));
  const renamedBelow = (field) => field.children.some((child) => names.get(child) || renamedBelow(child));
  const losses = [];

  /** `start` is the length of the path that `.` stands for. */
  function rowsOf(field, prefix, start, isKept) {
    isKept ||= names.has(field);
    if (!isKept && !onTheWay.has(field)) return [];
    const own = names.get(field) || field.name;
    const [name, path] = [prefix + own, field.path.slice(start)];
    if (/^\$|\./.test(own)) losses.push(`\`${own}\` is read as a path, not as one name.`);
    if (isKept && !renamedBelow(field)) return [[name, path]];
    if (field.type.includes("record?")) losses.push(`A null in \`${field.path}\` becomes a record of nulls.`);
    else if (!/^(record|array<record>\??)$/.test(field.type))
      losses.push(`\`${field.path}\` does not stay a ${field.type}.`);
    const below = (...where) => field.children.flatMap((child) => rowsOf(child, ...where, isKept));
    if (!isArray(field)) return below(`${name}.`, start);
    return [[name, new Map(Object.entries({ each: path, fields: new Map(below("", field.path.length)) }))]];
  }

  const selection = new Map(fields.flatMap((field) => (field.parent ? [] : rowsOf(field, "", 0, false))));
  for (const [path, name] of pairs.filter(([path]) => !fieldAt(path, fields))) {
    selection.set(freeName(name ?? lastName(path), selection), path);
    losses.push(`What \`${path}\` selects becomes one top-level field.`);
  }
  return { selection, losses };
}

/** Ticks give the same records if they turn back into the same rows. */
export function asTicks(written, fields) {
  if (!(written instanceof Map)) return { selection: [written].flat(), losses: [] };
  const rows = leaves(written, "", "").map((row) => ({ ...row, field: fieldAt(row.path, fields) }));
  const [kept, computed] = [rows.filter(({ field }) => field), rows.filter(({ field }) => !field)];
  const newName = ({ name, field }) => name.split(".").at(-1) !== field.name && name.split(".").at(-1);
  const selection = [...new Map(kept.map((row) => [row.field, item(row.field.path, newName(row))])).values()];
  const back = asRows(selection, fields);
  const again = leaves(back.selection, "", "").map((row) => JSON.stringify([row.name, row.path, row.within]));
  const places = kept.map((row) => again.indexOf(JSON.stringify([row.name, row.path, row.within])));
  const losses = [
    ...computed.map(({ name }) => `\`${name}\` is computed, and is left out.`),
    ...kept
      .filter((_, index) => places[index] < 0)
      .map(({ name, path }) => `\`${name}\` goes back to \`${path}\`.`),
  ];
  if (!losses.length && places.some((place, index) => place !== index))
    losses.push("The fields go back to the input's order.");
  if (back.losses.length) losses.push("Null records, maps and unions stay as they are in the input.");
  return { selection, losses };
}

/** The rows that hold an expression, with their whole names and paths, and the array whose `each` has them. */
function leaves(rows, prefix, within) {
  return [...rows].flatMap(([name, value]) =>
    isEach(value) && value.get("fields") instanceof Map
      ? leaves(value.get("fields"), `${prefix}${name}.`, within + value.get("each"))
      : [{ name: prefix + name, path: within + value, within }],
  );
}
