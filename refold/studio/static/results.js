// The pane under the graph: the selected node's preview, and runs or the live tail.

import { emptyState, h, iconButton, notice, show, showFor, tabs } from "./dom.js";
import { fieldSearch } from "./finding.js";
import { liveView } from "./live.js";
import { fieldsView, recordsView, tableView } from "./preview.js";
import { runsView } from "./runs.js";
import { rejectList } from "./trees.js";
import { counted, number, sentence } from "./wording.js";

const PREVIEWS = { records: recordsView, table: tableView, fields: fieldsView };

export function resultsPane(session) {
  const [bar, caption, body] = [h("div"), h("span.caption"), h(".scroller")];
  const others = { runs: runsView(session), live: liveView(session) };
  const search = fieldSearch(session);
  let [tab, shown] = ["records", null];

  function open(name) {
    const wasLive = tab === "live"; // the stream has newer records by now
    tab = name;
    session.wantsStatistics = name === "table" || name === "fields";
    if (wasLive || (session.wantsStatistics && !shown?.preview?.statistics)) session.refresh();
    body.scrollTo(0, 0);
    draw();
  }

  function draw() {
    const last = session.pipeline?.isStreaming ? { live: "Live" } : { runs: "Runs" };
    if (!(tab in PREVIEWS || tab in last)) tab = "records";
    const choices = { records: "Records", table: "Table", fields: "Fields", ...last };
    showFor(bar, [tab, choices], () => tabs(choices, tab, open, "tabs"));
    body.classList.toggle("stale", tab in PREVIEWS && Boolean(shown?.isStale));
    search.hidden = !(tab in PREVIEWS);
    show(caption, tab in PREVIEWS && captionOf(session, shown));
    if (tab in PREVIEWS) show(body, previewContent(session, shown?.preview, PREVIEWS[tab]));
    else if (body.firstChild !== others[tab]) show(body, others[tab]);
  }

  session.on("view", ({ keepsForm }) => {
    const { preview, node } = session;
    // While a half-typed expression is wrong, the last good result stays, dimmed.
    const isComplete = !session.wantsStatistics || shown?.preview?.statistics;
    const isStale =
      keepsForm &&
      isComplete &&
      shown?.preview?.shows === "change" &&
      preview?.shows === "input" &&
      !preview.failure;
    if (node?.id !== shown?.node) body.scrollTo(0, 0);
    if (node?.id !== shown?.node && tab === "runs" && node) tab = "records";
    shown = isStale ? { ...shown, isStale } : { preview, node: node?.id };
    draw();
  });
  session.on("show", open);
  const resample = iconButton("refresh", "Read the sources again", () => session.resample());
  return h(
    "section.results",
    { "aria-label": "Results" },
    h("header", bar, h(".spacer"), caption, search, resample),
    body,
  );
}

function captionOf(session, shown) {
  const { shows, counts, isSample } = shown?.preview ?? {};
  if (shown?.isStale) return "The last result before the problem";
  if (!counts) return null;
  const legend =
    shows === "change" &&
    ["added", "changed", "removed"].map((mark) => h("span.legend", { class: mark }, mark));
  const amount =
    shows === "change" && counts[0] !== counts[1]
      ? `${number(counts[0])} → ${counted(counts[1], "record")}`
      : counted(counts[1], "record");
  return [
    legend,
    h("span.amount", shows === "input" && "What reaches this step: ", amount, isSample && " from a sample"),
  ];
}

function previewContent(session, preview, view) {
  if (!session.node)
    return emptyState(
      "table",
      "Nothing is selected",
      "Select a source, a step or a destination to see its records.",
    );
  const failure = preview.failure && notice("error", h("pre", sentence(preview.failure)));
  if (preview.shows === "nothing" && session.pipeline.isWaiting)
    return emptyState(
      "source",
      "Not read yet",
      "The source is opened when you press Enter or leave the field.",
    );
  if (preview.shows === "nothing")
    return (
      failure ||
      emptyState(
        "warning",
        "No preview yet",
        "It appears once this node and those before it have no problems.",
      )
    );
  const fate =
    session.pipeline.header.has("rejects") || session.pipeline.isStreaming
      ? "They go to the rejects."
      : "A run stops at the first, as the pipeline has no rejects file.";
  const title = `${counted(preview.badCount, "bad record")} so far. ${fate}`;
  const bad =
    preview.badCount > 0 && notice("warning", h("details", h("summary", title), rejectList(preview.bad)));
  if (session.pipeline.isStreaming && !preview.counts[0] && view !== fieldsView)
    return emptyState(
      "stream",
      "No records yet",
      "The preview uses the stream's latest records. Deploy, then send some from the Live tab.",
    );
  return [failure, bad, view(preview, session)];
}
