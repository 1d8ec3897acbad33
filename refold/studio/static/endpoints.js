// The form of a source or a destination. Its advanced settings follow the file's format.

import { button, h, notice, prose, show, showFor, tabs } from "./dom.js";
import { advanced, control, setting, settings, strayKeys } from "./forms.js";
import { browse } from "./sources.js";
import { counted } from "./wording.js";

const PLACES = {
  source: { path: "File or URL", stream: "Stream", flow: "Flow" },
  destination: { path: "File or URL", stream: "Stream" },
};
const ESSENTIALS = {
  source: { path: ["table", "query", "sheet", "pages"], stream: ["stream", "schema"], flow: ["flow"] },
  destination: { path: ["table", "sheet", "mode"], stream: ["stream"] },
};
const BY_MODE = { merge: ["key", "order", "delete"], overwrite_partitions: ["partition_by"] };
const FOR_FILES = ["incremental", "ledger", "roll_every", "types", "folder_keys", "normalize"];
const ORIGINS = ["path", "stream", "flow", "inline"];
const MOST_OFFERED = 3;

/** The element has `update`, to call when the server has seen an edit. */
export function endpointForm(role, values, place, onChange) {
  const { session } = place;
  if (values.has("inline"))
    return notice("info", "These records stand in the pipeline file. Change them in the YAML pane.");
  const origin = ORIGINS.find((key) => values.has(key)) ?? "path";
  const fields = (keys) =>
    settings(properties(session, role, origin, values), keys, values, { ...place, isCode: true }, onChange);
  const [offers, main, forMode, more] = [h(".notices"), h(".form"), h(".form"), h("div")];
  const idle = [
    ...BY_MODE.merge,
    values.has("schema") && "types",
    !session.pipeline.isStreaming && "roll_every",
  ];

  const draw = (part, keys, content) =>
    showFor(part, [session.node.format, keys], () => keys.length > 0 && content(keys));

  function advancedSettings(keys) {
    const isOpen = more.firstChild?.open || keys.some((key) => values.has(key));
    const isUndeclared = !values.has("schema") && session.node.foundSchema?.size > 0;
    const controls = keys.map((key) => [
      fields([key]),
      key === "schema" && isUndeclared && schemaStarter(session, values),
    ]);
    return advanced(controls, isOpen);
  }

  function update() {
    show(offers, role === "source" && origin === "path" && sourceOffers(session, values));
    const known = properties(session, role, origin, values);
    const wanted = [origin === "path" && openChoice(session, role, values), ...ESSENTIALS[role][origin]];
    const [essentials, ofMode] = [wanted, BY_MODE[values.get("mode")] ?? []].map((keys) =>
      keys.flat().filter((key) => key in known),
    );
    const all = origin === "flow" ? [...values.keys()] : [...strayKeys(known, values), ...Object.keys(known)];
    const placed = [...ORIGINS, ...essentials, ...ofMode];
    const isIdle = (key) => origin === "path" && idle.includes(key) && !values.has(key);
    draw(main, essentials, fields);
    draw(forMode, ofMode, fields);
    draw(
      more,
      all.filter((key) => !placed.includes(key) && !isIdle(key)),
      advancedSettings,
    );
  }

  /** Each tab's settings wait on the node for its return. */
  function switchTo(key) {
    const flow = session.pipeline.flows.find((name) => name !== session.box.flow) ?? "";
    const start = {
      path: role === "source" ? "" : "out/records.jsonl",
      stream: role === "source" ? "events" : "results",
      flow,
    };
    const byTab = Object.assign((session.identities.of(session.node.id).byTab ??= {}), { [origin]: values });
    const schema =
      key === "stream" && (values.get("schema") ?? (role === "source" && session.node.foundSchema));
    configure(session, byTab[key] ?? new Map([[key, start[key]], ...(schema ? [["schema", schema]] : [])]));
  }

  update();
  const path = origin === "path" && pathSetting(role, values, place, onChange);
  const form = h(".form", tabs(PLACES[role], origin, switchTo), path, offers, main, forMode, more);
  return Object.assign(form, { update });
}

/** What the path leaves to be said. */
function openChoice({ node }, role, values) {
  const lacksFormat = role === "destination" && !node.format;
  return [(lacksFormat || values.has("format")) && "format", node.format === "xml" && "records"];
}

function configure(session, settings) {
  return session.edit({ do: "configure", node: session.node.id, settings });
}

const setter = (session, values, key, value) => () => configure(session, new Map(values).set(key, value));

/** What the data suggests: where the records of one large document lie, and the fields that a schema lacks. */
function sourceOffers(session, values) {
  const { recordArrays, foundSchema, format } = session.node;
  const offer = (text, ...actions) => notice("info", h("p", prose(text)), actions);
  const isOneDocument = format === "json" && !values.has("records") && session.preview?.counts?.[1] === 1;
  const read = (path) => button(`Read the records in ${path}`, setter(session, values, "records", path));
  const declared = values.get("schema");
  const missing =
    declared instanceof Map ? [...(foundSchema ?? [])].filter(([name]) => !declared.has(name)) : [];
  return [
    isOneDocument &&
      recordArrays.length > 0 &&
      offer("The whole file is read as one record.", recordArrays.slice(0, MOST_OFFERED).map(read)),
    missing.length > 0 &&
      session.preview?.badCount !== 0 &&
      offer(
        `The schema lacks ${counted(missing.length, "field")} of the data, such as \`${missing[0][0]}\`. Records that have one are bad.`,
        button(
          "Add them to the schema",
          setter(session, values, "schema", new Map([...declared, ...missing])),
        ),
      ),
  ];
}

/** A schema names every field, so one starts from those found rather than from an empty row. */
function schemaStarter(session, values) {
  const declare = () => setter(session, values, "schema", session.node.foundSchema ?? new Map())();
  return button("Declare the fields found", declare, { symbol: "plus", kind: "quiet" });
}

function properties({ catalog, node }, role, origin, values) {
  const own = { ...catalog[role].properties };
  const formats = catalog[role === "source" ? "reading" : "writing"];
  own.format = { ...own.format, enum: Object.keys(formats) };
  if (role === "source") {
    own.flow = { ...own.flow, format: "flow" };
    own.types = { ...own.types, labels: ["Field", "Type"] };
    own.incremental = { ...own.incremental, anyOf: [{ type: "string" }] };
    if (origin === "stream" && !values.has("schema")) own.schema = { ...own.schema, type: "object" };
  } else own.normalize = { ...own.normalize, anyOf: listFirst(own.normalize.anyOf) };
  if (origin !== "path") {
    for (const key of FOR_FILES) delete own[key];
    return { ...own, ...(origin === "stream" && catalog.streams[role].properties) };
  }
  const isFiles = !catalog.tables.includes(node.format);
  const isWeb = /^https?:\/\//i.test([values.get("path")].flat()[0]);
  const ofPlace = role === "destination" ? catalog.layout : isWeb && catalog.api;
  if (!isFiles) delete own.folder_keys;
  return { ...own, ...(isFiles && ofPlace.properties), ...formats[node.format]?.properties };
}

/** A list can grow to several items, where text could not. */
const listFirst = (shapes) => shapes.toSorted((a, b) => (b.type === "array") - (a.type === "array"));

function pathSetting(role, values, place, onChange) {
  const { session } = place;
  const own = { ...place, label: "Path", at: () => ["path"], isCode: true };
  const field = control({}, values.get("path"), own, (path) => onChange(values.set("path", path ?? "")));
  const choose = (chosen) => configure(session, new Map([...values, ...chosen]));
  const pick = button("Browse", () => browse(session, `Choose the ${role}`, choose), { symbol: "folder" });
  const endings =
    role === "source"
      ? "A file, folder, glob or URL, or a database."
      : "Its ending picks the format: `.jsonl`, `.avro`, `.parquet`, `.csv`, `.sqlite` and more. Or a URL.";
  return setting("Path", endings, h(".inline", field, pick));
}
