// Starting a run, following it, and the pipeline's history.

import { once } from "./actions.js";
import { get, post, token } from "./api.js";
import { settingsText } from "./choices.js";
import { button, emptyState, h, icon, notice, showFor } from "./dom.js";
import { dialog, toast } from "./overlays.js";
import { showRejects } from "./rejects.js";
import { counted, moment, number, seconds } from "./wording.js";

const POLL_MILLISECONDS = 200;
const INPUTS_IN_SIGHT = 3;
const STATUSES = {
  Created: ["waiting", "Waiting"],
  InProgress: ["running", "Running"],
  Complete: ["complete", "Complete"],
  Failed: ["failed", "Failed"],
  Canceled: ["canceled", "Canceled"],
};

const isUnfinished = (run) => ["Created", "InProgress"].includes(run.status);

export function runStatus(run) {
  const [kind, text] = run.isCanceling ? ["waiting", "Canceling"] : STATUSES[run.status];
  return h("span.status", { class: kind }, text);
}

/** Saves first, so that what runs is what the file says. */
export const startRun = once(async (session, key) => {
  const { choices, disk, file } = session;
  if (!choices.confirm() || !(await session.save())) return;
  const { text, version } = disk.saved;
  let run = await post("runs", { file, version, ...choices.chosen, report: choices.report }, key);
  session.emit("started", run);
  session.emit("show", "runs");
  while (!session.signal.aborted) {
    session.run = { ...run, text };
    session.emit("run", run);
    if (run.status === "Complete") session.refresh(); // a destination may now need a mode
    if (!isUnfinished(run)) return;
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    run = await get(`runs/${run.id}`);
  }
});

export function runsView(session) {
  const element = h(".runs");
  const runs = new Map();
  let chosen = null;

  const draw = () => showFor(element, [[...runs.values()], chosen], content);

  function content() {
    const newestFirst = [...runs.values()].sort((one, other) => other.id - one.id);
    const current = runs.get(chosen) ?? newestFirst[0];
    if (!current)
      return emptyState("play", "No runs yet", "Run saves the pipeline, and writes every output or none.");
    const entry = (run) =>
      h(
        "button",
        { "aria-current": run === current && "true", ...onPress(() => choose(run)) },
        h("b", `Run ${run.id}`),
        runStatus(run),
        h("span.when", moment(run.created)),
      );
    return [h("nav.history", { "aria-label": "History" }, newestFirst.map(entry)), details(session, current)];
  }

  function choose(run) {
    chosen = run.id;
    draw();
  }

  session.on("started", choose);
  session.on("run", (run) => {
    runs.set(run.id, run);
    draw();
  });
  session.every(10 * POLL_MILLISECONDS, async () => {
    if (element.firstChild && !element.isConnected) return;
    for (const run of await get("runs", { file: session.file })) {
      if (!runs.has(run.id) || isUnfinished(runs.get(run.id)) || !isUnfinished(run)) runs.set(run.id, run);
    }
    draw();
  });
  return element;
}

/** The pane is redrawn as a run goes on, so a click could end on another element than it began on. */
function onPress(action) {
  return { onpointerdown: action, onclick: (event) => event.detail === 0 && action() };
}

function details(session, run) {
  const figures = ["read", "written", "filtered", "rejected"].filter((name) => run[name] != null);
  const unlisted = run.inputCount - run.inputs.length;
  const inputs = h(
    "details.inputs",
    { open: run.inputCount <= INPUTS_IN_SIGHT },
    h("summary", `Read from ${counted(run.inputCount, "input")}`),
    run.inputs.map((input) => h("p.path", input)),
    unlisted > 0 && h("p.help", `and ${number(unlisted)} more, which refold runs show ${run.id} lists`),
  );
  const output = ({ files, records }) =>
    h(
      "li",
      icon("file"),
      h("span.path", files.slice(0, 3).join(", "), files.length > 3 && ` and ${files.length - 3} more`),
      h("span", counted(records, "record")),
    );
  return h(
    "article.run",
    h(
      "header",
      h("h3", `Run ${run.id}`),
      runStatus(run),
      run.seconds != null && h("span.help", seconds(run.seconds)),
      h(".spacer"),
      actions(session, run),
    ),
    h("p.help", settingsText(run)),
    isUnfinished(run) && h("progress", { value: run.done }),
    run.error && notice("error", h("pre", run.error)),
    h(
      "dl.figures",
      figures.map((name) =>
        h(
          "div",
          { class: name === "rejected" && run[name] > 0 && "alarming" },
          h("dd", { "data-figure": name }, number(run[name])),
          h("dt", name),
        ),
      ),
    ),
    h("ul.outputs", run.outputs.map(output)),
    run.inputCount > 0 && inputs,
  );
}

function actions(session, run) {
  async function cancel() {
    await post(`/v4/jobGroups/${run.id}/cancel`);
    session.emit("run", await get(`runs/${run.id}`));
  }
  if (isUnfinished(run)) return button("Cancel", null, { ...onPress(cancel), disabled: run.isCanceling });
  return [
    run.hasRejects
      ? button("Rejects", () => showRejects(run), { symbol: "warning" })
      : run.rejected > 0 && h("span.help", "Its rejects have been replaced or deleted."),
    run.hasReport
      ? button("Data report", () => showReport(run), { symbol: "chart" })
      : run.data_profile.length > 0 && h("span.help", "Its data report has been deleted."),
  ];
}

async function showReport(run) {
  if (!(await get(`runs/${run.id}`)).hasReport) return toast("Its data report has been deleted.", "error");
  const src = `/studio/reports/${run.id}?${new URLSearchParams({ token })}`;
  dialog(`Data report of run ${run.id}`, h("iframe", { src, sandbox: true, title: "Data report" }), {
    kind: "full",
  });
}
