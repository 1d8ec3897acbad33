// The page of one pipeline: the toolbar, and the panes that each follow the session.

import { isActing } from "./actions.js";
import { banner } from "./banner.js";
import { choicesStrip, editChoices } from "./choices.js";
import { deploy } from "./deployments.js";
import { button, h, iconButton, select, show } from "./dom.js";
import { exportScript } from "./export.js";
import { graphPane } from "./graph.js";
import { brand } from "./home.js";
import { inspectorPane } from "./inspector.js";
import { palettePane } from "./palette.js";
import { nextProblem, problemsButton } from "./problems.js";
import { editProfiles } from "./profiles.js";
import { resultsPane } from "./results.js";
import { startRun } from "./runs.js";
import { acceptFiles } from "./sources.js";
import { yamlPane } from "./yaml.js";

const LEAST_PANE_HEIGHT = 120;

export function editorPage(session) {
  const upper = h(".upper", palettePane(session), graphPane(session), yamlPane(session));
  const page = h(
    ".editor",
    { "aria-busy": "true" },
    toolbar(session),
    h("main", h("div", banner(session), choicesStrip(session)), upper, splitter(upper), resultsPane(session)),
    inspectorPane(session),
  );
  session.on("busy", () => (page.ariaBusy = "true"));
  session.on("idle", () => (page.ariaBusy = "false"));
  session.on("yaml", (isShown) => page.classList.toggle("with-yaml", isShown ?? undefined));
  page.addEventListener("change", () => session.finishTyping());
  acceptFiles(page, session);
  addEventListener("keydown", (event) => shortcut(event, session), { signal: session.signal });
  // Data, included steps or refold.yaml may have been changed in another window.
  addEventListener("focus", () => session.refresh(), { signal: session.signal });
  return page;
}

function toolbar(session) {
  const title = h("button.title", { title: "Pipeline settings", onclick: () => session.select(null) });
  const undo = iconButton("undo", "Undo", () => session.undo());
  const redo = iconButton("redo", "Redo", () => session.redo());
  const save = button("Save", () => session.save(), { kind: "save" });
  const run = button("Run", (event) => startRun(session, event), { symbol: "play", kind: "primary" });
  const deployment = button("Deploy", (event) => deploy(session, event), {
    symbol: "upload",
    kind: "primary",
    hidden: true,
  });
  const showYaml = button("YAML", () => session.emit("yaml"), { kind: ["quiet", "shows-yaml"] });
  const profile = h("label.profile");
  function drawProfiles() {
    const label = ({ name, engine }) => [name, engine === "local" ? name : `${name} (${engine})`];
    const choose = (name) => session.choices.change({ profile: name });
    show(profile, "Profile", select("Profile", session.profiles.map(label), session.profile, choose));
  }
  drawProfiles();
  function onProfileChange({ kind, old_name, name }, profiles) {
    const engineOf = (settings) => settings.get("engine") ?? "local";
    session.profiles = profiles.map(({ name, settings }) => ({ name, engine: engineOf(settings) }));
    session.choices.change(!kind && old_name === session.profile && name ? { profile: name } : {});
    drawProfiles();
  }
  const script = button("Export", () => exportScript(session), { kind: "quiet" });

  function update() {
    const name = session.pipeline?.name ?? session.file;
    document.title = `${session.isChanged ? "• " : ""}${name} · refold studio`;
    if (title.firstChild?.textContent !== name) show(title, h("b", name), h("span.path", session.file));
    show(save, session.isChanged ? "Save" : "Saved").disabled = !session.isChanged;
    undo.disabled = !session.past.length && !session.unsent;
    redo.disabled = !session.future.length;
    run.hidden = Boolean(session.pipeline?.isStreaming);
    deployment.hidden = !run.hidden;
    script.hidden = run.hidden; // a script runs to an end, and a stream has none
    run.disabled = deployment.disabled = isActing(session);
  }
  session.on("state", update);
  return h(
    "header.bar",
    [brand(), title, problemsButton(session), h(".spacer"), undo, redo, h("hr"), showYaml],
    [script, h("hr"), profile, button("Connections", () => editProfiles(session.file, onProfileChange))],
    [button("Parameters", () => editChoices(session)), save, run, deployment],
  );
}

function splitter(upper) {
  function onpointermove(event) {
    if (!event.target.hasPointerCapture(event.pointerId)) return;
    const height =
      Math.min(event.clientY, innerHeight - LEAST_PANE_HEIGHT) - upper.getBoundingClientRect().top;
    upper.style.height = `${Math.max(LEAST_PANE_HEIGHT, height)}px`;
  }
  return h(".splitter", {
    onpointerdown: (event) => event.target.setPointerCapture(event.pointerId),
    onpointermove,
  });
}

function shortcut(event, session) {
  if (document.querySelector("dialog")) return;
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea");
  const key = event.key?.toLowerCase();
  const withControl = {
    s: () => session.save(),
    enter: () => (session.pipeline?.isStreaming ? deploy : startRun)(session, event),
    z: !isTyping && (() => (event.shiftKey ? session.redo() : session.undo())),
  };
  const alone = {
    delete: event.target.closest(".box") && (() => session.removeSelected()),
    f8: () => nextProblem(session, event.shiftKey ? -1 : 1),
  };
  const action = (event.ctrlKey || event.metaKey ? withControl : alone)[key];
  if (action) {
    event.preventDefault();
    action();
  }
}
