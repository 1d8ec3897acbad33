// A deployed pipeline: its state, and the latest records that went in and out.

import { get, postBytes } from "./api.js";
import { settingsText } from "./choices.js";
import { deploymentButtons, deploymentStatus } from "./deployments.js";
import { button, emptyState, h, notice, select, showFor } from "./dom.js";
import { setting } from "./forms.js";
import { formDialog } from "./overlays.js";
import { recordTable } from "./preview.js";
import { number } from "./wording.js";

const POLL_MILLISECONDS = 500;

export function liveView(session) {
  const [state, buttons, controls] = [h(".state"), h(".state"), h(".state")];
  const [about, records] = [h(".deployed"), h(".scroller")];
  const header = h("header", state, h(".spacer"), controls, buttons);
  const element = h(".live", header, about, records);
  let chosen = null;

  async function pollState() {
    const listed = await get("/deployments").catch(() => null);
    records.classList.toggle("stale", !listed);
    if (!listed) {
      showFor(state, "unknown", () => h("span.status.failed", "No answer"));
      for (const part of [buttons, controls, about]) showFor(part, null, () => null);
      header.hidden = false;
      return;
    }
    const status = listed.deployments.find(({ file }) => file === session.file);
    header.hidden = about.hidden = !status;
    if (!status)
      return showFor(records, null, () =>
        emptyState("stream", "Not deployed", "Deploy saves the pipeline and starts it on its streams."),
      );
    const [reads, places, changes] = [Object.keys(status.position), placesOf(status), changesSince(status)];
    showFor(state, status, () => figures(status));
    showFor(buttons, status.state.startsWith("stop"), () => deploymentButtons(status, pollState));
    showFor(controls, [places, reads], () => [
      select(
        "Records of",
        places.map(({ key, label }) => [key, label]),
        (places.find(({ key }) => key === chosen) ?? places[0])?.key,
        (key) => (chosen = key),
      ),
      reads.length > 0 && button("Send records", () => sendRecords(session, reads)),
    ]);
    showFor(about, [settingsText(status), changes, status.error], () => [
      h("p.help", `Deployed with: ${settingsText(status)}`),
      changes && notice("warning", `${changes} Deploy to use the changes.`),
      status.error && notice("error", h("pre", status.error)),
    ]);
    return places;
  }

  function changesSince(status) {
    const edited = new Set([...(session.isChanged ? [status.file] : []), ...status.edited]);
    if (edited.size) return `Changed since this version was deployed: ${[...edited].join(", ")}.`;
    const { chosen, withheld, missing } = session.choices;
    const text = (settings) => settingsText(settings, withheld).split(" · ").sort().join();
    return !missing.length && text(status) !== text(chosen) && "Other settings are chosen in this page.";
  }

  /** A broker that does not answer holds up only the records, never the state. */
  let places = null;
  async function pollRecords() {
    const place = places?.find(({ key }) => key === chosen) ?? places?.[0];
    if (!place) return;
    const latest = await get(...place.route).catch((error) => (error.status ? error.message : null));
    if (!latest || !places) return;
    showFor(records, [latest, place.key], () =>
      Array.isArray(latest) ? tail(latest, place.label) : notice("error", h("pre", latest)),
    );
  }

  session.every(POLL_MILLISECONDS, async () => (places = element.isConnected ? await pollState() : null));
  session.every(POLL_MILLISECONDS, pollRecords);
  return element;
}

/** Where records can be seen, with the outputs first. */
function placesOf({ file, writes, destinations, position, rejects }) {
  const stream = (name) => ({ key: name, label: name, route: ["tail", { stream: name }] });
  const kept = ([node, label]) => ({ key: `/${node}`, label, route: ["latest", { file, node }] });
  return [
    ...writes.map(stream),
    ...Object.entries(destinations).map(kept),
    ...Object.keys(position).map(stream),
    rejects ? stream(rejects) : kept([null, "rejects"]),
  ];
}

function figures(status) {
  const { read, written, rejected, waiting } = status;
  const behind = Object.values(status.lag).reduce((sum, count) => sum + count, 0);
  const figure = ([name, count]) =>
    h("span.help", h("b", { "data-figure": name }, number(count)), ` ${name}`);
  return [deploymentStatus(status), Object.entries({ read, written, waiting, rejected, behind }).map(figure)];
}

function tail(latest, place) {
  if (!latest.length)
    return emptyState(
      "stream",
      "Waiting for records",
      `The latest records of \`${place}\` appear here as they arrive.`,
    );
  const records = latest.map((value) =>
    value.kind === "record" ? value : { members: [["message", value]] },
  );
  const names = new Set(records.flatMap((record) => record.members.map(([name]) => name)));
  return recordTable(
    [...names].map((name) => [name, h("th", name)]),
    records,
  );
}

function sendRecords(session, streams) {
  const stream = select("To stream", streams, streams[0]);
  const text = h("textarea.code", {
    "aria-label": "Records",
    required: true,
    placeholder: '{"id": 1}\n{"id": 2}',
  });
  const fields = [
    setting("To stream", null, stream),
    setting(
      "Records",
      "One JSON record on each line. They are real: every pipeline on this stream gets them.",
      text,
    ),
  ];
  let key = crypto.randomUUID(); // sending the same records again after no answer adds them once
  text.oninput = () => (key = crypto.randomUUID());
  formDialog("Send records", fields, "Send", async () => {
    const lines = recordLines(text.value);
    const body = `{"records": [${lines.map(({ line }) => line).join(",")}]}`;
    await postBytes(`/streams/${stream.value}/records`, {}, body, key).catch((error) => {
      if (error.index == null) throw error;
      throw new Error(
        `Line ${lines[error.index].at}: ${error.message.replace(`record ${error.index}: `, "")}`,
      );
    });
    session.resample();
  });
}

/** Each stays as it was typed, as parsing would round its numbers. */
function recordLines(text) {
  const lines = text.split("\n").map((line, index) => ({ line, at: index + 1 }));
  return lines.filter(({ line, at }) => {
    try {
      return line.trim() && [JSON.parse(line)];
    } catch {
      throw new Error(`Line ${at} is not one whole JSON record: \`${line.trim().slice(0, 80)}\``);
    }
  });
}
