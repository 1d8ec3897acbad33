// A streaming pipeline: deploying it, its state, and the tail of its streams.

import { get, post, postBytes } from "./api.js";
import { button, emptyState, h, notice, select, show } from "./dom.js";
import { setting } from "./forms.js";
import { formDialog, toast } from "./overlays.js";
import { recordTable } from "./preview.js";
import { number, sentence } from "./wording.js";

const POLL_MILLISECONDS = 500;

export async function deploy(session) {
  if (!(await session.save())) return;
  const status = await post("/deployments", { pipeline: session.file });
  toast(status.error ?? `${status.name} is deployed.`, status.error ? "error" : "done");
  session.emit("show", "live");
}

export function liveView(session) {
  const [state, controls, records] = [h(".state"), h(".state"), h(".scroller")];
  const element = h(".live", h("header", state, h(".spacer"), controls), records);
  const drawn = new Map();
  let chosen = null;

  /** Leaves a part alone while it is the same, so that an open menu or a selection stays. */
  function update(part, data, content) {
    if (drawn.get(part) !== JSON.stringify(data)) show(part, content());
    drawn.set(part, JSON.stringify(data));
  }

  async function poll() {
    if (!element.isConnected) return;
    const status = (await get("/deployments")).deployments.find(({ file }) => file === session.file);
    element.firstChild.hidden = !status;
    if (!status)
      return update(records, null, () =>
        emptyState("stream", "Not deployed", "Deploy saves the pipeline and starts it on its streams."),
      );
    const reads = Object.keys(status.position);
    const streams = [...status.writes, ...reads, status.rejects].filter(Boolean);
    const stream = streams.includes(chosen) ? chosen : streams[0];
    const latest = stream ? await get("tail", { stream }) : [];
    update(state, status, () => figures(status));
    update(controls, [streams, reads], () => [
      select(
        "Stream",
        streams.map((name) => [name, name]),
        stream,
        (name) => (chosen = name),
      ),
      reads.length > 0 && button("Send records", () => sendRecords(session, reads)),
    ]);
    update(records, [latest, stream, status.error], () => [
      status.error && notice("error", h("pre", status.error)),
      tail(latest, stream),
    ]);
  }

  session.every(POLL_MILLISECONDS, poll);
  return element;
}

function figures(status) {
  const lag = Object.values(status.lag).reduce((sum, count) => sum + count, 0);
  const counts = { read: status.read, written: status.written, rejected: status.rejected, behind: lag };
  const kind = status.error ? "failed" : status.state === "running" ? "complete" : "waiting";
  const figure = ([name, count]) =>
    h("span.help", h("b", { "data-figure": name }, number(count)), ` ${name}`);
  return [h("span.status", { class: kind }, sentence(status.state)), Object.entries(counts).map(figure)];
}

function tail(latest, stream) {
  if (!latest.length)
    return emptyState(
      "stream",
      "Waiting for records",
      `The latest records of \`${stream}\` appear here as they arrive.`,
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
  const stream = select(
    "To stream",
    streams.map((name) => [name, name]),
    streams[0],
    () => {},
  );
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
  formDialog("Send records", fields, "Send", async () => {
    const lines = text.value.split("\n").filter((line) => line.trim());
    await postBytes(`/streams/${stream.value}/records`, {}, `{"records": [${lines.join(",")}]}`);
    await post("resample");
    session.refresh();
  });
}
