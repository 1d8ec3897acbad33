// The Field selector's editor. Simple mode is a list of ticked paths; advanced mode a Map of name to expression.

import { h, icon, iconButton, notice, show, tabs } from "./dom.js";
import { toast } from "./overlays.js";
import { mappingRows } from "./rows.js";
import { counted } from "./wording.js";

const MOST_SHOWN = 400;
const ROWS = { additionalProperties: { format: "avpath-expression" } };

export function selectorEditor(values, place, onChange) {
  const { session } = place;
  const fields = flattened(session.node.fields ?? []);
  const element = h(".selector");
  const set = (value) => onChange(values.set("fields", value));

  function switchTo(mode) {
    const current = values.get("fields") ?? [];
    const converted = mode === "simple" ? asTicks(current, fields) : asRows(current, fields);
    const lost = mode === "simple" ? (current.size ?? 0) - converted.length : 0;
    if (lost)
      toast(
        `Removed ${counted(lost, "computed row")}, which simple mode cannot hold. Undo reverts this.`,
        "info",
      );
    set(converted);
    draw(mode);
  }

  function draw(mode) {
    const current = values.get("fields");
    const help = mode === "simple" ? "Tick the fields to keep." : "One output field in each row.";
    const editor =
      mode === "simple"
        ? tickTree(Array.isArray(current) ? current : [], fields, set)
        : expressionRows(current instanceof Map ? current : new Map(), fields, place, set);
    show(
      element,
      h(".modes", tabs({ simple: "Simple", advanced: "Advanced" }, mode, switchTo), h("p.help", help)),
      editor,
    );
  }

  draw(values.get("fields")?.size ? "advanced" : "simple");
  return element;
}

/** Parents first, each with its `parent` and `depth`. */
function flattened(fields, parent = null) {
  return fields.flatMap((own) => {
    const field = Object.assign(own, { parent, depth: parent ? parent.depth + 1 : 0 });
    return [field, ...flattened(field.children, field)];
  });
}

const pairsOf = (items) => items.flatMap((item) => (item instanceof Map ? [...item] : [[item]]));
const fieldAt = (path, fields) => fields.find((field) => field.path === String(path).replaceAll("[*]", ""));
const lineage = (field) => (field ? [field, ...lineage(field.parent)] : []);
const item = (path, name) => (name ? new Map([[path, name]]) : path);

function asRows(items, fields) {
  const rows = new Map();
  for (const [path, name] of pairsOf(items)) {
    rows.set(freeName(name ?? fieldAt(path, fields)?.name ?? lastName(path), rows), path);
  }
  return rows;
}

function asTicks(rows, fields) {
  const kept = [...rows].map(([name, path]) => [name, fieldAt(path, fields)]).filter(([, field]) => field);
  return kept.map(([name, field]) => item(field.path, name !== field.name && name.split(".").at(-1)));
}

function lastName(expression) {
  return expression.replace(/\{.*?\}/g, "").match(/.*\.([A-Za-z_]\w*)/)?.[1] ?? "field";
}

function freeName(name, taken, number = 1) {
  const candidate = number === 1 ? name : `${name}_${number}`;
  return taken.has(candidate) ? freeName(name, taken, number + 1) : candidate;
}

function expressionRows(current, fields, place, set) {
  const own = {
    ...place,
    label: "Fields",
    at: () => ["fields"],
    labels: ["Output name", "Path"],
    nameFor: lastName,
  };
  const rows = mappingRows(ROWS, current, own, (value) => {
    current = value ?? new Map();
    set(current);
  });
  const line = (field) => {
    const onclick = () => rows.addRow({ key: freeName(field.name, current), value: field.path });
    return h(
      "button.field",
      { onclick, "aria-label": `Add ${field.path}` },
      indent(field),
      icon("plus"),
      h("b", field.name),
      h("span.type", field.type),
    );
  };
  return [rows, fieldList("Input fields", fields, line)];
}

function tickTree(items, fields, set) {
  const [ticked, names, redraws] = [new Set(), new Map(), new Map()];
  // Paths that the tree cannot show, such as `.*`, are kept as they are.
  const others = pairsOf(items).filter(([path]) => !fieldAt(path, fields));
  for (const [path, name] of pairsOf(items)) {
    const field = fieldAt(path, fields);
    if (field) ticked.add(field);
    if (field && name) names.set(field, name);
  }
  const isKept = (field) => lineage(field).some((each) => ticked.has(each));
  const isPartlyKept = (field) => field.children.some((child) => ticked.has(child) || isPartlyKept(child));

  function tick(field, keep) {
    // A ticked parent gives way to its children, so that one of them can be left out.
    for (const parent of lineage(field.parent).reverse()) {
      if (!keep && ticked.delete(parent)) parent.children.forEach((child) => ticked.add(child));
    }
    for (const each of fields) {
      if (lineage(each).includes(field)) ticked.delete(each);
    }
    if (keep) ticked.add(field);
  }

  function changed() {
    const listed = fields.filter((field) => ticked.has(field) || (isKept(field) && names.get(field)));
    set([
      ...listed.map((field) => item(field.path, names.get(field))),
      ...others.map((pair) => item(...pair)),
    ]);
    redraws.forEach((redraw) => redraw());
  }

  function checkbox(label, state, onToggle) {
    function onchange() {
      onToggle(box.checked);
      changed();
    }
    const box = h("input", { type: "checkbox", "aria-label": label, onchange });
    redraws.set(label, () => Object.assign(box, state()));
    return Object.assign(box, state());
  }

  function line(field) {
    const state = () => ({ checked: isKept(field), indeterminate: !isKept(field) && isPartlyKept(field) });
    function oninput(event) {
      names.set(field, event.target.value);
      changed();
    }
    const rename = h("input.code.rename", {
      "aria-label": `Rename ${field.path}`,
      placeholder: "rename",
      value: names.get(field),
      oninput,
    });
    const box = checkbox(`Keep ${field.path}`, state, (keep) => tick(field, keep));
    return h(
      ".field",
      h("label", indent(field), box, h("b", field.name), h("span.type", field.type)),
      rename,
    );
  }

  function other(pair) {
    function remove() {
      others.splice(others.indexOf(pair), 1);
      element.remove();
      changed();
    }
    const element = h(
      ".field",
      h("label", h("b", pair.join(" → "))),
      iconButton("close", `Remove ${pair[0]}`, remove),
    );
    return element;
  }

  const roots = fields.filter((field) => !field.parent);
  const allState = () => ({
    checked: roots.every(isKept),
    indeterminate: ticked.size > 0 && !roots.every(isKept),
  });
  const all = checkbox("Keep all fields", allState, (keep) => roots.forEach((field) => tick(field, keep)));
  return [
    fieldList(h("label", all, "All fields"), fields, line),
    others.length > 0 && h(".field-list", h("header", "Other paths"), others.map(other)),
  ];
}

function indent(field) {
  return Array.from({ length: field.depth }, () => h("i.indent"));
}

function fieldList(heading, fields, line) {
  if (!fields.length)
    return notice("info", "The fields appear once the steps before this one have no problems.");
  const list = h("div");
  const search = h("input", {
    type: "search",
    placeholder: "Find a field",
    "aria-label": "Find a field",
    oninput: update,
  });

  function update() {
    const wanted = search.value.toLowerCase();
    const found = [
      ...new Set(
        fields
          .filter(({ path }) => path.toLowerCase().includes(wanted))
          .flatMap((field) => lineage(field).reverse()),
      ),
    ];
    const rest =
      found.length > MOST_SHOWN &&
      h("p.help", `${counted(found.length - MOST_SHOWN, "more field")}: search to see them.`);
    show(list, found.slice(0, MOST_SHOWN).map(line), rest);
  }

  update();
  return h(".field-list", h("header", heading, h("label.search", icon("search"), search)), list);
}
