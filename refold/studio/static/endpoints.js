// The form of a source or a destination. Its advanced settings follow the file's format.

import { button, h, notice, show, tabs } from "./dom.js";
import { advanced, control, setting, settings } from "./forms.js";
import { browse } from "./sources.js";

const PLACES = {
  source: { path: "File or URL", stream: "Stream", flow: "Flow" },
  destination: { path: "File or URL", stream: "Stream" },
};
const ESSENTIALS = {
  source: { path: [], stream: ["stream", "schema"], flow: ["flow"] },
  destination: { path: ["mode"], stream: ["stream"] },
};
const FOR_FILES = ["incremental", "ledger", "roll_every"];
const ORIGINS = ["path", "stream", "flow", "inline"];

/** The element has `update`, to call when the server has seen an edit. */
export function endpointForm(role, values, place, onChange) {
  const { session } = place;
  if (values.has("inline"))
    return notice("info", "These records stand in the pipeline file. Change them in the YAML pane.");
  const origin = ORIGINS.find((key) => values.has(key)) ?? "path";
  const essentials = ESSENTIALS[role][origin];
  const fields = (keys) =>
    settings(properties(session, role, origin, values), keys, values, { ...place, isCode: true }, onChange);
  const more = h("div");
  let format;

  function update() {
    if (format === session.node.format || origin === "flow") return;
    format = session.node.format;
    const keys = Object.keys(properties(session, role, origin, values)).filter(
      (key) => !ORIGINS.includes(key) && !essentials.includes(key),
    );
    show(more, advanced(fields(keys), more.firstChild?.open || keys.some((key) => values.has(key))));
  }

  function switchTo(key) {
    const flow = session.pipeline.flows.find((name) => name !== session.box.flow) ?? "";
    const start = {
      path: role === "source" ? "" : "out/records.jsonl",
      stream: role === "source" ? "events" : "results",
      flow,
    };
    session.edit({ do: "configure", node: session.node.id, settings: new Map([[key, start[key]]]) });
  }

  update();
  const path = origin === "path" && pathSetting(role, values, place, onChange);
  return Object.assign(h(".form", tabs(PLACES[role], origin, switchTo), path, fields(essentials), more), {
    update,
  });
}

function properties({ catalog, node }, role, origin, values) {
  const own = { ...catalog[role].properties };
  own.format = { ...own.format, enum: Object.keys(catalog.reading) };
  if (role === "source") {
    own.flow = { ...own.flow, format: "flow" };
    own.schema = { ...own.schema, type: typeof values.get("schema") === "string" ? "string" : "object" };
  }
  const options =
    origin === "path" && catalog[role === "source" ? "reading" : "writing"][node.format]?.properties;
  for (const key of origin === "path" ? [] : FOR_FILES) delete own[key];
  return {
    ...own,
    ...(role === "destination" && origin === "path" && catalog.layout.properties),
    ...options,
  };
}

function pathSetting(role, values, place, onChange) {
  const { session } = place;
  const own = { ...place, label: "Path", at: () => ["path"], isCode: true };
  const field = control({}, values.get("path"), own, (path) => onChange(values.set("path", path ?? "")));
  const choose = (path) =>
    session.edit({ do: "configure", node: session.node.id, settings: values.set("path", path) });
  const pick =
    role === "source" &&
    button("Browse", () => browse(session, "Choose the source", choose), { symbol: "folder" });
  const endings =
    role === "source"
      ? "A file, folder, glob or URL."
      : "Its ending picks the format: `.jsonl`, `.avro`, `.parquet`, `.csv` and more.";
  return setting("Path", endings, h(".inline", field, pick));
}
