// Draws the boxes where the server placed them, with the arrows between them.

import { button, emptyState, h, icon, iconButton, showFor, svg } from "./dom.js";
import { draggable, dropTarget, pannable } from "./dragging.js";
import { addComponent, pickComponent } from "./palette.js";
import { addSource } from "./sources.js";
import { compact, counted } from "./wording.js";

const [WIDTH, HEIGHT, GAP, ROW_GAP, MARGIN] = [164, 48, 56, 30, 28];
const [LEAST_ZOOM, LEAST_FITTED_ZOOM, MOST_ZOOM] = [0.3, 0.75, 1.5];

const left = (box) => MARGIN + box.column * (WIDTH + GAP);
const top = (box) => MARGIN + box.row * (HEIGHT + ROW_GAP);
const at = (x, y) => ({ left: `${x}px`, top: `${y}px` });

export function graphPane(session) {
  const viewport = pannable(h(".viewport"), () => session.select(null));
  let chosenZoom = null;

  function zoom(factor) {
    const sheet = viewport.querySelector(".sheet");
    if (!sheet) return;
    const { width, height, zoom: current } = sheet.style;
    const fitting = Math.min(
      1,
      viewport.offsetWidth / parseFloat(width),
      viewport.offsetHeight / parseFloat(height),
    );
    if (factor)
      chosenZoom = factor === "fit" ? fitting : Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, current * factor));
    sheet.style.zoom = chosenZoom ?? Math.max(LEAST_FITTED_ZOOM, fitting);
  }

  function update() {
    const { pipeline, node, run } = session;
    const counts = pipeline && run?.text === session.text ? arrowCounts(pipeline.arrows, run) : {};
    viewport.inert = Boolean(session.unreadable);
    if (!pipeline) return;
    const state = [pipeline.boxes, pipeline.arrows, pipeline.mistakes, node?.id, counts];
    const hadFocus = viewport.contains(document.activeElement);
    if (!showFor(viewport, state, () => (pipeline.boxes.length ? drawing : invitation)(session, counts)))
      return;
    zoom();
    const selected = viewport.querySelector(".selected > button");
    if (hadFocus) (selected ?? viewport.querySelector(".box > button"))?.focus({ preventScroll: true });
    selected?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  session.on("view", update);
  session.on("run", update);
  new ResizeObserver(() => zoom()).observe(viewport, { box: "border-box" });
  dropTarget(viewport, ({ kind }) => kind && (() => addComponent(session, kind)));
  const zooming = [
    ["minus", "Zoom out", 0.8],
    ["plus", "Zoom in", 1.25],
    ["fit", "Fit the graph", "fit"],
  ];
  const controls = zooming.map(([symbol, label, factor]) => iconButton(symbol, label, () => zoom(factor)));
  return h("section.graph", { "aria-label": "Graph" }, viewport, h(".zoom", controls));
}

/** A run counts what sources and steps give. The start of a flow that takes another's records follows from that. */
function arrowCounts(arrows, run) {
  const counts = { ...run.counts };
  for (const { start, end, kind } of arrows) {
    if (!end.endsWith(".from") || !(start in counts)) continue;
    const reaching = counts[arrows.find((arrow) => arrow.end === start && arrow.kind === "own")?.start];
    const rejected = run.steps.find((step) => step.id === start)?.rejected ?? 0;
    counts[end] ??= kind === "routed" ? reaching - counts[start] - rejected : counts[start];
  }
  return counts;
}

function invitation(session) {
  const add = button("Add a source", () => addSource(session), { symbol: "plus", kind: "primary" });
  return emptyState(
    "source",
    "Start with your data",
    "Pick an Avro, JSON, CSV or Parquet file, or drop one here.",
    add,
  );
}

function drawing(session, counts) {
  const { boxes, arrows, flows } = session.pipeline;
  const byId = new Map(boxes.map((box) => [box.id, box]));
  const links = arrows.map(({ start, end, kind }) => ({ start: byId.get(start), end: byId.get(end), kind }));
  const width = Math.max(...boxes.map(left)) + WIDTH + GAP;
  const height = Math.max(...boxes.map(top)) + HEIGHT + MARGIN;
  const sources = flows.length > 1 ? boxes.filter((box) => box.role === "source") : [];
  return h(
    ".sheet",
    { style: { width: `${width}px`, height: `${height}px` } },
    svg("svg.arrows", { width, height }, links.map(arrow)),
    sources.map((box) => h("span.flow-name", { style: at(left(box), top(box)) }, box.flow)),
    boxes.map((box) => [boxElement(session, box), box.role !== "destination" && inserter(session, box)]),
    links.map((link) => countLabel(link, counts)),
  );
}

/** Where an arrow enters its box: another flow comes in above or below the box's own. */
function entrance({ start, end, kind }) {
  const offset = kind === "link" && end.role === "step" ? Math.sign(start.row - end.row) * 14 : 0;
  return [left(end) - 2, top(end) + HEIGHT / 2 + offset];
}

function arrow(link) {
  const { start, end, kind } = link;
  const [x, y] = [left(start) + WIDTH, top(start) + HEIGHT / 2];
  const [endX, endY] = entrance(link);
  const bend = (fromX, fromY, toX, toY) =>
    `C${fromX + GAP * 0.6},${fromY} ${toX - GAP * 0.6},${toY} ${toX},${toY}`;
  // A long arrow runs between the rows, where there are no boxes.
  const lane = y + (Math.sign(end.row - start.row) * (HEIGHT + ROW_GAP)) / 2;
  const course =
    end.column - start.column > 1
      ? `${bend(x, y, x + GAP, lane)}H${endX - GAP}${bend(endX - GAP, lane, endX, endY)}`
      : bend(x, y, endX, endY);
  return svg(
    "g",
    { class: kind },
    svg("path", { d: `M${x},${y}${course}` }),
    svg("path.head", { d: `M${endX - 5},${endY - 4}l5,4l-5,4` }),
  );
}

function countLabel({ start, end, kind }, counts) {
  const count = counts[kind === "routed" ? end.id : start.id];
  const style =
    kind === "routed"
      ? at(left(end) - GAP / 2, top(end) + HEIGHT - 4)
      : at(left(start) + WIDTH + GAP / 2 - 2, top(start) + 4);
  return (
    Number.isFinite(count) &&
    h("span.count", { style, title: counted(count, "record"), "data-into": end.id }, compact(count))
  );
}

function boxElement(session, box) {
  const mistakes = session.pipeline.mistakes.filter((mistake) => mistake.node === box.id);
  const state = mistakes.some((mistake) => !mistake.isUnfinished)
    ? "wrong"
    : mistakes.length > 0 && "unfinished";
  const face = h(
    "button",
    { title: [box.title, box.detail].join("\n"), onclick: () => session.select(box.id) },
    h("span.badge", { class: box.role }, icon(box.kind)),
    h("span.text", h("b", box.title), h("span", box.detail)),
  );
  const classes = [state, session.node?.id === box.id && "selected", box.takesFlows && "takes-flows"];
  const element = h(
    ".box",
    {
      class: classes,
      "data-node": box.id,
      style: { ...at(left(box), top(box)), width: `${WIDTH}px`, height: `${HEIGHT}px` },
    },
    face,
  );
  if (box.role === "step") draggable(face, { node: box.id });
  if (isEndOfFlow(session, box) && session.pipeline.flows.length > 1) {
    element.append(draggable(h("span.port", { title: "Drag onto a join or a union" }), { flow: box.flow }));
  }
  return dropTarget(element, (payload) => {
    if (!payload.flow) return placing(session, box, payload);
    return (
      box.takesFlows &&
      box.flow !== payload.flow &&
      (() => session.edit({ do: "link", flow: payload.flow, node: box.id }))
    );
  });
}

function isEndOfFlow(session, box) {
  return (
    session.pipeline.boxes.findLast(({ flow, role }) => flow === box.flow && role !== "destination") === box
  );
}

function inserter(session, box) {
  const style = at(left(box) + WIDTH + GAP / 2 - 2, top(box) + HEIGHT / 2);
  const element = iconButton(
    "plus",
    `Add after ${box.title}`,
    () => pickComponent(session, element, box.id),
    { class: "inserter", style, "data-after": box.id },
  );
  return dropTarget(element, (payload) => placing(session, box, payload));
}

/** What dropping a palette entry or a step after `box` does. */
function placing(session, box, { kind, node }) {
  if (kind) return () => addComponent(session, kind, box.id);
  return node && node !== box.id && (() => session.edit({ do: "move", node, after: box.id }));
}
