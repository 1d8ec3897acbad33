// Makes a form from a model's JSON Schema. Values are text, arrays and Maps; an empty control gives undefined.

import { button, h, prose, select } from "./dom.js";
import { eachForm, isEach } from "./each.js";
import { listRows, mappingRows } from "./rows.js";
import { textSlot } from "./slots.js";
import { label } from "./wording.js";

const REFERENCE = /^\$\{env:(.*)\}$/;
const SPELLING = /, as `\$\{env:NAME\}`|^As `\$\{env:NAME\}`\./; // a secret's field spells it so

export function setting(title, description, control) {
  return h(
    ".setting",
    { role: "group" },
    title && h("span.label", title),
    control,
    description && h("p.help", prose(description)),
  );
}

/** The essential settings of a model, and the others behind "Advanced". */
export function modelForm({ schema, essentials }, values, place, onChange) {
  const keys = Object.keys(schema.properties ?? {});
  const isEssential = (key) => essentials.includes(key) || isCentral(schema.properties[key]);
  const first = [...new Set([...(schema.required ?? []), ...keys.filter(isEssential)])];
  const fields = (wanted) => settings(schema.properties ?? {}, wanted, values, place, onChange);
  const others = keys.filter((key) => !first.includes(key));
  return [
    fields([...first, ...strayKeys(schema.properties ?? {}, values)]),
    others.length > 0 &&
      advanced(
        fields(others),
        others.some((key) => values.has(key)),
      ),
  ];
}

/** Settings that the file has and the model does not, such as an option of another format. */
export function strayKeys(properties, values) {
  return [...values.keys()].filter((key) => !Object.hasOwn(properties, key));
}

/** A choice between kinds of behaviour, or a list of fields. */
function isCentral(schema) {
  const member = schema.items ?? schema.additionalProperties;
  return Boolean(schema.enum || member?.format?.startsWith("avpath") || member?.properties);
}

export function advanced(content, open) {
  return h("details.advanced", { open }, h("summary", "Advanced"), h(".form", content));
}

/** A control for each of `keys`. They change the Map `values` in place. */
export function settings(properties, keys, values, place, onChange) {
  const written = [...values.keys()];

  // A YAML merge cannot leave a key out, so such a setting is cleared by writing its default beside it.
  const isInherited = (key) =>
    place.inherited?.includes(key) && !place.at().length && Object.hasOwn(properties[key] ?? {}, "default");

  function set(key, value) {
    if (value === undefined && isInherited(key)) values.set(key, properties[key].default?.toString() ?? null);
    else if (value === undefined) values.delete(key);
    else values.set(key, value);
    // A setting that was empty for a moment goes back to its place.
    const pairs = [...new Set([...written, ...values.keys()])].map((each) => [each, values.get(each)]);
    values.clear();
    for (const [each, kept] of pairs) if (kept !== undefined) values.set(each, kept);
    onChange(values);
  }

  return keys.map((key) => {
    const own = { ...place, placeholder: null, label: label(key), at: () => [...place.at(), key] };
    const isStray = !Object.hasOwn(properties, key);
    const element = control(isStray ? {} : properties[key], values.get(key), own, (value) => set(key, value));
    if (isStray) return straySetting(own.label, element, () => set(key, undefined));
    const isSecret = properties[key].format === "secret";
    const description = isSecret
      ? properties[key].description?.replace(SPELLING, "")
      : properties[key].description;
    return element.type === "checkbox"
      ? setting(null, description, h("label.check", element, own.label))
      : setting(own.label, description, element);
  });
}

function straySetting(title, field, onRemove) {
  function remove() {
    element.remove();
    onRemove();
  }
  const clear = button("Remove", remove, { "aria-label": `Remove ${title}` });
  const element = setting(title, "This setting does not apply here.", h(".inline", field, clear));
  return element;
}

export function control(schema, value, place, onChange) {
  if (schema.format === "avpath-expression" && isEach(value)) return eachForm(value, place, onChange);
  const shape = shapeFor(schema, value);
  if (shape.format === "secret") return secretField(value, place, onChange);
  const onText = (text) => onChange(text === "" ? undefined : text);
  if (shape.type === "array") return listRows(shape, [value ?? []].flat(), place, onChange);
  if (shape.properties) return nestedForm(shape, value, place, onChange);
  if (shape.type === "object")
    return mappingRows(shape, value instanceof Map ? value : new Map(), place, onChange);
  if (typeof shape.default === "boolean" && [undefined, null, "true", "false"].includes(value))
    return checkbox(shape, value, onChange);
  const options = choices(shape, place.session);
  if (options) return select(place.label, options, value ?? "", onText);
  return textSlot(shape, value, place, onText);
}

/** Of several shapes, the one that the value has. A value that fits none is still shown whole. */
function shapeFor(schema, value) {
  const type = value instanceof Map ? "object" : Array.isArray(value) ? "array" : undefined;
  const shapes = schema.anyOf ?? schema.oneOf ?? [schema];
  if (value == null) return shapes[0];
  const fits = (shape) => (type ? shape.type === type : !["object", "array"].includes(shape.type));
  const isShortFor = (shape) => shape.type === "array" || (!type && shape.required);
  return shapes.find(fits) ?? shapes.find(isShortFor) ?? { type };
}

/** The file holds `${env:NAME}`, and the field the name alone. */
function secretField(value, place, onChange) {
  const onText = (text) => onChange(text ? `\${env:${text.trim().replace(REFERENCE, "$1")}}` : undefined);
  const own = { ...place, placeholder: "ITS_NAME", isCode: true };
  return h(
    ".secret",
    h("span", "Environment variable"),
    textSlot({}, value?.match?.(REFERENCE)?.[1], own, onText),
  );
}

function checkbox(schema, value, onChange) {
  const onchange = ({ target }) =>
    onChange(target.checked === schema.default ? undefined : String(target.checked));
  return h("input", { type: "checkbox", checked: (value ?? String(schema.default)) === "true", onchange });
}

function choices(schema, session) {
  const listed = schema.type === "boolean" ? ["true", "false"] : schema.enum?.map(String);
  if (listed) {
    const unset = schema.default == null ? "automatic" : `${schema.default} (default)`;
    return [
      ["", unset],
      ...listed
        .map((value) => [value, value.trim() || "space"])
        .filter(([value]) => value !== String(schema.default)),
    ];
  }
  if (schema.format !== "flow") return null;
  const flows = session.pipeline.flows.filter((flow) => flow !== session.box.flow);
  return [["", flows.length ? "Choose a flow" : "There is no other flow yet"], ...flows];
}

/** A model inside a model. Text stands for its only required setting, and stays text while no other is set. */
function nestedForm(schema, value, place, onChange) {
  const [main] = schema.required ?? [];
  const isShort = typeof value === "string" && main;
  const values = value instanceof Map ? value : new Map(isShort ? [[main, value]] : []);
  const changed = () =>
    onChange(
      isShort && values.size === 1 && values.has(main) ? values.get(main) : values.size ? values : undefined,
    );
  return h(".nested", settings(schema.properties, Object.keys(schema.properties), values, place, changed));
}
