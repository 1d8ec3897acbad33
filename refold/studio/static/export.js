// The pipeline as a Python script.

import { post } from "./api.js";
import { button, h } from "./dom.js";
import { dialog, toast } from "./overlays.js";

export async function exportScript(session) {
  const script = await post("export", session.draft);
  const name = session.file
    .split("/")
    .at(-1)
    .replace(/\.ya?ml$/, ".py");

  function download() {
    const href = URL.createObjectURL(new Blob([script], { type: "text/x-python" }));
    h("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  }

  const copy = () => navigator.clipboard.writeText(script).then(() => toast("Copied."));
  const help = h(
    "p.help",
    `Put it beside ${session.file}. It runs without the YAML, and takes the options of refold run.`,
  );
  const actions = [button("Copy", copy), button(`Download ${name}`, download, { kind: "primary" })];
  dialog("Export to Python", [help, h("pre.listing", script)], { actions, kind: "wide" });
}
