// The pipeline as a Python script.

import { post } from "./api.js";
import { button, download, h } from "./dom.js";
import { dialog, toast } from "./overlays.js";
import { stem } from "./wording.js";

export async function exportScript(session) {
  const script = await post("export", session.draft);
  const name = `${stem(session.file)}.py`;
  const copy = () => navigator.clipboard.writeText(script).then(() => toast("Copied."));
  const help = h(
    "p.help",
    `Put it beside ${session.file}. It runs without the YAML, with the profile, parameters and date chosen here, but for secrets. It takes the options of refold run.`,
  );
  const save = button(`Download ${name}`, () => download(name, script), { kind: "primary" });
  const actions = [button("Copy", copy), save];
  dialog("Export to Python", [help, h("pre.listing", script)], { actions, kind: "wide" });
}
