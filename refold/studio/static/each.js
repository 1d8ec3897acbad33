// `each`, in the place of an expression: its form, and building it by ticking the fields inside an array.

import { h } from "./dom.js";
import { freeName, lineage } from "./field_list.js";
import { settings, strayKeys } from "./forms.js";

const EXPRESSION = { format: "avpath-expression" };
const PROPERTIES = {
  each: EXPRESSION,
  as: {},
  fields: { type: "object", additionalProperties: EXPRESSION },
  value: EXPRESSION,
};

export const isEach = (value) => value instanceof Map && value.has("each");

export function eachForm(values, place, onChange) {
  const items = () => values.get("each") ?? "";
  const within = () => (items().startsWith("^") ? items().slice(1) : (place.within?.() ?? "") + items());
  const body = ["fields", "value"].filter((key) => values.has(key));
  const rest = [...(body.length ? body : ["fields"]), ...strayKeys(PROPERTIES, values)];
  // The key stays while its field is empty, as it is what makes this an `each`.
  const changed = () => onChange(values.set("each", items()));
  return h(
    ".each",
    h(".nested", settings(PROPERTIES, ["each", "as"], values, place, changed)),
    settings(PROPERTIES, rest, values, { ...place, within }, changed),
  );
}

export const isArray = (field) => /(^|\| )array\b/.test(field.type);

/** The arrays above a field and then the field, each with its name and its path from the item before. */
export function levels(field) {
  const line = lineage(field).reverse();
  const stops = line.filter((each) => each === field || isArray(each));
  return stops.map((stop, index) => ({
    path: stop.path.slice(stops[index - 1]?.path.length),
    name: line
      .slice(line.indexOf(stops[index - 1]) + 1, line.indexOf(stop) + 1)
      .map(({ name }) => name.replace(/^[.$]+/, ""))
      .join("."),
  }));
}

const isPath = (text, path) => typeof text === "string" && text.replaceAll("[*]", "") === path;
const nameOf = (rows, fits) => [...rows].find(([, value]) => fits(value))?.[0];
const eachOver = (rows, path) =>
  nameOf(rows, (value) => isEach(value) && isPath(value.get("each"), path) && !value.has("value"));

export function isTicked(rows, [{ path }, ...deeper]) {
  if (!deeper.length) return nameOf(rows, (value) => isPath(value, path)) !== undefined;
  return isTicked(rows.get(eachOver(rows, path))?.get("fields") ?? new Map(), deeper);
}

/** New rows, with or without that field. An `each` comes with its first field and goes with its last. */
export function withTick(rows, [{ path, name }, ...deeper], keep) {
  const written = deeper.length ? eachOver(rows, path) : nameOf(rows, (value) => isPath(value, path));
  const key = written ?? freeName(name, rows);
  let value = keep && path;
  if (deeper.length) {
    const each = new Map(rows.get(key) ?? [["each", path]]);
    const fields = withTick(each.get("fields") ?? new Map(), deeper, keep);
    value = fields.size > 0 && each.set("fields", fields);
  }
  const changed = new Map(rows).set(key, value);
  if (!value) changed.delete(key);
  return changed;
}
