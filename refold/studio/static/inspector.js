// The settings of the selected node, or with none selected, of the pipeline.

import { decode, encode } from "./api.js";
import { button, h, icon, iconButton, notice, prose, show } from "./dom.js";
import { endpointForm } from "./endpoints.js";
import { advanced, modelForm, setting, settings } from "./forms.js";
import { parameterRows } from "./parameters.js";
import { mistakeText } from "./problems.js";
import { selectorEditor } from "./selector.js";
import { annotate, fieldOf } from "./slots.js";
import { sentence } from "./wording.js";

export function inspectorPane(session) {
  const pane = h("aside.inspector", { "aria-label": "Settings" });
  const loose = h(".notices");
  let form;

  session.on("busy", ({ keepsForm }) => (pane.inert ||= !keepsForm));
  session.on("idle", () => {
    pane.inert = Boolean(session.unreadable || "text" in (session.unsent?.change ?? {}));
    pane.classList.toggle("locked", pane.inert);
  });
  session.on("added", () => form.querySelector("input, select, textarea")?.focus());
  session.on("reveal", (mistake) => {
    const target =
      fieldOf(form, mistake) ?? loose.querySelector("button") ?? pane.querySelector("input, select");
    target?.closest("details")?.toggleAttribute("open", true);
    target?.focus();
  });
  session.on("view", ({ keepsForm }) => {
    if (session.unreadable) return;
    if (keepsForm && form) form.update?.();
    else {
      const parts = (session.node ? nodeParts : pipelineParts)(session);
      form = parts.form;
      show(pane, parts.header, h(".scroller", form, loose, parts.about));
    }
    pane.classList.toggle("unsent", Boolean(session.unsent?.change.edit));
    const own = session.pipeline.mistakes.filter((mistake) => mistake.node === (session.node?.id ?? null));
    const unplaced = annotate(form, session.unsent ? [] : own, session.node?.types ?? []);
    show(loose, looseNotices(session, unplaced));
  });
  return pane;
}

function looseNotices(session, mistakes) {
  const { box, pipeline } = session;
  const isRead = pipeline.arrows.some(({ start, kind }) => start === box?.id && kind !== "routed");
  const isDeadEnd =
    box && box.role !== "destination" && !isRead && mistakes.some((each) => each.isUnfinished);
  return [
    mistakes.map((mistake) => !mistake.isUnfinished && notice("error", mistakeText(mistake, session))),
    isDeadEnd &&
      notice("info", "These records go nowhere yet. Add a destination, or join them to another flow."),
  ];
}

function header(role, symbol, title, subtitle, tools) {
  return h(
    "header",
    h("span.badge.large", { class: role }, icon(symbol)),
    h(".titles", title, h("span", subtitle)),
    tools,
  );
}

const copied = (settings) => decode(encode(settings));

function pipelineParts(session) {
  const values = copied(session.unsent?.change.edit?.settings ?? session.pipeline.header);
  const place = { session, at: () => [] };
  const keys = ["name", "description", "rejects", "max_rejects", "id", "parameters"];
  const changed = () =>
    session.type({ do: "describe", settings: new Map(keys.map((key) => [key, values.get(key) ?? null])) });
  const fields = (...wanted) => settings(session.catalog.pipeline.properties, wanted, values, place, changed);
  const parameters = parameterRows(values.get("parameters"), place, (value) => {
    values.set("parameters", value);
    changed();
  });
  const help = "Write `${name}` in a path or an option, and `$name` in an expression.";
  return {
    header: header("step", "settings", h("h2", "Pipeline"), session.file),
    form: h(
      ".form",
      fields("name", "description"),
      setting("Parameters", help, parameters),
      fields("rejects", "max_rejects"),
      advanced(fields("id"), values.has("id")),
    ),
  };
}

function nodeParts(session) {
  const { box, node } = session;
  const shown = session.unsent?.change.edit ?? node;
  const values = copied(shown.settings);
  const place = { session, at: () => [], inherited: node.inherited };
  const step = session.step(box.kind);
  let name = shown.name;
  const changed = () => session.type({ do: "configure", node: box.id, settings: values, name });
  const remove = iconButton("trash", box.role === "source" ? "Delete this flow" : "Delete", () =>
    session.removeSelected(),
  );

  if (box.role !== "step") {
    const isRouted = session.pipeline.arrows.some(({ end, kind }) => end === box.id && kind === "routed");
    const form = isRouted
      ? notice("info", "This flow takes the records that a filter leaves out.")
      : endpointForm(box.role, values, place, changed);
    const where =
      box.role === "source" && session.pipeline.flows.length > 1
        ? flowName(session, box)
        : prose(session.catalog[box.role].description);
    return { header: header(box.role, box.kind, h("h2", sentence(box.role)), where, remove), form };
  }
  function oninput(event) {
    name = event.target.value;
    changed();
  }
  const title = h("input.step-name", {
    "aria-label": "Step name",
    title: "Name this step",
    placeholder: step?.title ?? "Step",
    value: name,
    oninput,
  });
  const firstSentence = step?.summary.split(/(?<=\.) (?=[A-Z])/)[0];
  return {
    header: header("step", box.kind, title, prose(firstSentence), [movers(session, box), remove]),
    form: step ? stepForm(step, values, place, changed) : h(".form"),
    about:
      step &&
      h(
        "details.advanced",
        h("summary", `About ${step.title}`),
        h(
          ".about",
          [step.summary, ...step.details].map((text) => h("p", prose(text))),
          step.example && h("pre.listing", step.example),
        ),
      ),
  };
}

function stepForm(step, values, place, changed) {
  if (step.kind === "field_selector") return selectorEditor(values, place, changed);
  const form = modelForm(step, values, place, changed);
  const canRoute = step.kind === "filter" && !values.has("otherwise");
  const route = () => place.session.edit({ do: "route", node: place.session.node.id });
  return h(
    ".form",
    form,
    canRoute && button("Send the other records to a new flow", route, { symbol: "flow", kind: "quiet" }),
  );
}

function flowName(session, box) {
  const onchange = (event) =>
    session.edit({ do: "rename_flow", flow: box.flow, name: event.target.value.trim() });
  return h(
    "label.flow-label",
    "of the flow",
    h("input.code", { "aria-label": "Flow name", value: box.flow, onchange }),
  );
}

function movers(session, box) {
  const row = session.pipeline.boxes.filter(({ flow, role }) => flow === box.flow && role !== "destination");
  const index = row.indexOf(box);
  const mover = (symbol, label, after) =>
    iconButton(symbol, label, () => session.edit({ do: "move", node: box.id, after: after.id }), {
      disabled: !after,
    });
  return [mover("left", "Move earlier", row[index - 2]), mover("right", "Move later", row[index + 1])];
}
