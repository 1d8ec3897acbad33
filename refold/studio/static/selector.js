// The Field selector's editor. Simple mode is a list of ticked paths; advanced mode a Map of name to expression.

import { button, h, icon, iconButton, notice, prose, show, tabs } from "./dom.js";
import { isTicked, levels, withTick } from "./each.js";
import { fieldList, flattened, freeName, indent, lineage } from "./field_list.js";
import { asRows, asTicks, fieldAt, item, lastName, pathsAndNames } from "./modes.js";
import { mappingRows } from "./rows.js";

const ROWS = { additionalProperties: { format: "avpath-expression" } };
const HELP = { simple: "Tick the fields to keep.", advanced: "One output field in each row." };

/** A tab only shows the selection another way. The element has `update`, for when the input changes. */
export function selectorEditor(values, place, onChange) {
  const { session } = place;
  const element = h(".form.selector");
  const set = (value) => onChange(values.set("fields", value));
  const outline = (fields) => fields.map(({ path, type }) => path + type).join();
  let [mode, input, fields] = [values.get("fields")?.size ? "advanced" : "simple", undefined, null];

  function draw(chosen) {
    mode = chosen;
    const written = values.get("fields") || [];
    const { selection, losses } = (mode === "simple" ? asTicks : asRows)(written, fields);
    const editor = h(".form", (mode === "simple" ? tickTree : expressionRows)(selection, fields, set, place));
    function convert() {
      set(selection);
      draw(mode);
    }
    editor.inert = losses.length > 0;
    show(
      element,
      h(".modes", tabs({ simple: "Simple", advanced: "Advanced" }, mode, draw), h("p.help", HELP[mode])),
      editor.inert &&
        notice(
          "warning",
          h("p", "This mode cannot give the same records. To edit here, convert the step:"),
          h(
            "ul",
            losses.map((loss) => h("li", prose(loss))),
          ),
          button("Convert", convert),
        ),
      editor,
    );
  }

  function update() {
    if (session.node.fields === input) return;
    input = session.node.fields;
    const found = flattened(input ?? []);
    if (fields && outline(found) === outline(fields)) return;
    fields = found;
    draw(mode);
  }

  update();
  return Object.assign(element, { update });
}

function expressionRows(current, fields, set, place) {
  const own = {
    ...place,
    label: "Fields",
    at: () => ["fields"],
    labels: ["Output name", "Path"],
    nameFor: lastName,
  };
  const [holder, boxes] = [h("div"), new Map()];
  const drawRows = () => show(holder, mappingRows(ROWS, current, own, changed));

  function changed(value) {
    current = value ?? new Map();
    set(current);
    boxes.forEach(({ box, steps }) => (box.checked = isTicked(current, steps)));
  }

  function inEach(field) {
    const steps = levels(field);
    if (steps.length === 1) return null;
    function onchange() {
      changed(withTick(current, steps, box.checked));
      drawRows();
    }
    const state = { "aria-label": `Keep ${field.path} in each item`, checked: isTicked(current, steps) };
    const box = h("input", { type: "checkbox", ...state, onchange });
    boxes.set(field, { box, steps });
    return h("label.in-each", "in each item", box);
  }

  function line(field) {
    const onclick = () => holder.firstChild.addRow({ key: freeName(field.name, current), value: field.path });
    const parts = [indent(field), icon("plus"), h("b", field.name), h("span.type", field.type)];
    return h(".field", h("button", { onclick, "aria-label": `Add ${field.path}` }, parts), inEach(field));
  }

  return [drawRows(), fieldList("Input fields", fields, line)];
}

function tickTree(items, fields, set) {
  const [ticked, names, redraws] = [new Set(), new Map(), new Map()];
  // Paths that the tree cannot show, such as `.*`, are kept as they are.
  const others = pathsAndNames(items).filter(([path]) => !fieldAt(path, fields));
  for (const [path, name] of pathsAndNames(items)) {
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
    for (const each of [field, ...flattened(field.children, field)]) ticked.delete(each);
    if (keep) ticked.add(field);
  }

  function changed() {
    const isListed = (field) => ticked.has(field) || (isKept(field) && names.get(field));
    // What is written already keeps its order and spelling, and a new path goes before the first later field.
    const listed = pathsAndNames(items).flatMap(([path, name]) => {
      const field = fieldAt(path, fields);
      if (field) return isListed(field) ? [{ field, path, name: names.get(field) }] : [];
      return others.some(([other]) => other === path) ? [{ path, name }] : [];
    });
    const written = new Set(listed.map(({ field }) => field));
    const places = new Map(fields.map((field, index) => [field, index]));
    for (const field of fields.filter((each) => isListed(each) && !written.has(each))) {
      const later = listed.findIndex((each) => places.get(each.field) > places.get(field));
      listed.splice(later < 0 ? listed.length : later, 0, {
        field,
        path: field.path,
        name: names.get(field),
      });
    }
    set(listed.map(({ path, name }) => item(path, name)));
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
    const union = lineage(field.parent).findLast((each) => each.isUnion);
    const box = checkbox(`Keep ${field.path}`, state, (keep) => tick(union ?? field, keep));
    const why = "A union is kept whole. Advanced mode can take one field out of it.";
    return h(
      ".field",
      h("label", indent(field), box, h("b", field.name), h("span.type", field.type)),
      union ? h("span.in-union", { title: why }, `with all of ${union.name}`) : rename,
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
