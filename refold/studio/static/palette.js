// The components that can be added: beside the graph, and behind every "+".

import { h, icon, searchBox, show } from "./dom.js";
import { draggable } from "./dragging.js";
import { popover, toast } from "./overlays.js";
import { addSource } from "./sources.js";
import { stem } from "./wording.js";

const ENDPOINTS = [
  {
    kind: "source",
    title: "Source",
    group: "Data",
    summary: "Reads a file, a URL, a stream or another flow.",
  },
  {
    kind: "destination",
    title: "Destination",
    group: "Data",
    summary: "Writes the records to a file, a URL or a stream.",
  },
];

export function palettePane(session) {
  const add = (kind) => addComponent(session, kind);
  return h(
    "nav.palette",
    { "aria-label": "Palette" },
    searchable([...ENDPOINTS, ...session.catalog.steps], add),
  );
}

export function pickComponent(session, anchor, after) {
  function add(kind) {
    opened.hidePopover();
    addComponent(session, kind, after);
  }
  const opened = popover(anchor, h(".picker", searchable([ENDPOINTS[1], ...session.catalog.steps], add)));
  opened.querySelector("input").focus();
}

/** By default after the selected node, or else at the end of the last flow. */
export function addComponent(session, kind, after = session.node?.id ?? session.pipeline?.boxes.at(-1)?.id) {
  if (kind === "source") return addSource(session);
  if (!after) return toast("Add a source first.", "error");
  if (kind !== "destination")
    return session.edit({ do: "add_step", after, kind }).then(() => session.emit("added"));
  const { boxes, flows } = session.pipeline;
  const { flow } = boxes.find((box) => box.id === after);
  const name = flows.length > 1 ? flow : stem(session.file);
  const others = boxes.filter((box) => box.flow === flow && box.role === "destination").length;
  return session.edit({
    do: "add_destination",
    after,
    path: `out/${name}${others ? `_${others + 1}` : ""}.jsonl`,
  });
}

function searchable(components, add) {
  const list = h(".components");
  const search = Object.assign(searchBox("Search steps", update), { onkeydown });

  function onkeydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or the key would press the "+" that gets the focus back
    list.querySelector("button")?.click();
  }

  function entry({ kind, title, summary, group }) {
    const badge = h("span.badge", { class: group === "Data" ? kind : "step" }, icon(kind));
    const text = summary.replaceAll("`", "");
    const attributes = { title: text, "aria-label": title, onclick: () => add(kind) };
    return draggable(h("button.component", attributes, badge, h("b", title), h("span.summary", text)), {
      kind,
    });
  }

  function update(text) {
    const wanted = text.trim().toLowerCase();
    const having = (key) => components.filter((component) => component[key].toLowerCase().includes(wanted));
    const word = wanted.replaceAll(" ", "_");
    const knownAs = (matches) => components.filter(({ words }) => words?.some(matches));
    const byWord = [...knownAs((own) => own === word), ...knownAs((own) => word && own.startsWith(word))];
    const found = [...new Set([...having("title"), ...having("kind"), ...byWord, ...having("summary")])];
    const groups = Map.groupBy(found, (component) => (wanted ? "Matches" : component.group));
    const sections = [...groups].map(([group, members]) => [h("h4", group), members.map(entry)]);
    show(list, found.length ? sections : h("p.help", "No step matches."));
  }

  update("");
  return [search, list];
}
