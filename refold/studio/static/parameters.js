// Parameters: declaring them in the pipeline, and setting them for previews and runs.

import { button, h, notice, select, show } from "./dom.js";
import { control, setting } from "./forms.js";
import { dialog, formDialog } from "./overlays.js";
import { mappingRows } from "./rows.js";

const KINDS = { text: "Text", value: "Typed value", date: "Date in a path", pattern: "Pattern in a path" };

export function parameterRows(declared, place, onChange) {
  const own = { ...place, label: "Parameters", at: () => ["parameters"], labels: ["Name", "Default"], valueControl: declaration };
  return mappingRows({}, declared instanceof Map ? declared : new Map(), own, onChange);
}

function kindOf(value) {
  if (!(value instanceof Map)) return "text";
  return value.has("date") ? "date" : value.has("pattern") || value.has("regex") ? "pattern" : "value";
}

function declaration(_, value, place, onChange) {
  const element = h(".declaration");
  function draw(kind, given) {
    const schema = place.session.catalog.parameters[kind] ?? {};
    const kinds = select("Kind", Object.entries(KINDS), kind, (other) => draw(other, undefined));
    show(element, kinds, control(schema, given, place, onChange));
  }
  draw(kindOf(value), value);
  return element;
}

export function editParameters(session) {
  const declared = session.pipeline?.header.get("parameters");
  if (!declared?.size) {
    const declare = button("Declare one", () => (opened.close(), session.select(null)), { kind: "primary" });
    const text = "This pipeline has no parameters. A parameter lets each run pick a path, an option or a value in an expression.";
    const opened = dialog("Parameters", notice("info", text), { actions: declare });
    return;
  }
  const inputs = [...declared.keys()].map((name) => {
    const placeholder = Object.hasOwn(session.parameters, name) ? "" : session.pipeline.parameters[name];
    return [name, h("input.code", { "aria-label": name, value: session.parameters[name], placeholder })];
  });
  const fields = inputs.map(([name, input]) => setting(name, declared.get(name)?.get?.("description"), input));
  const help = h("p.help", "For previews and runs from this page. An empty one takes the profile's value or its default.");
  formDialog("Parameters", [help, fields], "Apply", () => {
    session.parameters = Object.fromEntries(inputs.map(([name, input]) => [name, input.value]).filter(([, value]) => value));
    return session.refresh();
  });
}
