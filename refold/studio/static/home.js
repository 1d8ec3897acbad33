// The list of the folder's pipelines.

import { get, post } from "./api.js";
import { deploymentButtons, deploymentStatus } from "./deployments.js";
import { button, emptyState, h, icon, iconButton, notice, prose, showFor } from "./dom.js";
import { setting } from "./forms.js";
import { formDialog, toast } from "./overlays.js";
import { editProfiles } from "./profiles.js";
import { runStatus } from "./runs.js";
import { counted, fileName, moment } from "./wording.js";

const MOST_ICONS = 7;
const POLL_MILLISECONDS = 3000;
const ANY_PIPELINE = "any.yaml"; // at the top of the folder, to name its refold.yaml

export async function homePage() {
  document.title = "refold studio";
  const main = h("main");
  const connections = button("Connections", () => editProfiles(ANY_PIPELINE));

  async function reload() {
    const { folder, pipelines } = await get("pipelines").catch((error) => {
      showFor(main, error.message, () => notice("warning", prose(error.message)));
      throw error;
    });
    showFor(main, pipelines, () => listing(folder, pipelines, reload));
  }

  async function follow() {
    if (!main.isConnected) return;
    if (!document.hidden) await reload().catch(console.warn);
    setTimeout(follow, POLL_MILLISECONDS);
  }

  await reload();
  setTimeout(follow, POLL_MILLISECONDS);
  return h(".home", h("header.bar", brand(), h(".spacer"), connections), main);
}

function listing(folder, pipelines, reload) {
  const create = button("New pipeline", newPipeline, { symbol: "plus", kind: "primary" });
  const text =
    "A pipeline reads records, restructures them step by step and writes them. Each is a YAML file in this folder.";
  const rows = pipelines.map((pipeline) => row(pipeline, reload));
  return [
    h(".heading", h("div", h("h1", "Pipelines"), h("p.path", folder)), rows.length > 0 && create),
    rows.length
      ? h("ul.pipelines", rows)
      : h(".pipelines", emptyState("flow", "No pipelines yet", text, create)),
  ];
}

export function brand() {
  const logo = h("img", { src: "/studio/static/logo.svg", alt: "" });
  return h(
    "a.brand",
    { href: "#", "aria-label": "All pipelines" },
    logo,
    h("b", "refold"),
    h("span", "studio"),
  );
}

function row({ file, name, description, error, kinds, lastRun, deployment }, reload) {
  const role = (kind) => (["source", "destination"].includes(kind) ? kind : "step");
  const icons = kinds
    .slice(0, MOST_ICONS)
    .map((kind) => h("span.badge", { class: role(kind), title: kind }, icon(kind)));
  const written = lastRun?.written != null && `${counted(lastRun.written, "record")}, `;
  const ran = lastRun ? [runStatus(lastRun), h("span", written, moment(lastRun.created))] : "Not run yet";
  const state = deployment
    ? [deploymentStatus(deployment), h("span", `${counted(deployment.written, "record")} written`)]
    : ran;
  return h(
    "li",
    h(
      "a",
      { href: `#${encodeURIComponent(file)}` },
      h(".what", h("b", name ?? file), h("span.path", file), description && h("span", description)),
      h(
        ".shape",
        error ? h("span.status.failed", { title: error }, "Not valid YAML") : icons,
        kinds.length > MOST_ICONS && `+${kinds.length - MOST_ICONS}`,
      ),
      h(".last-run", state),
    ),
    deployment && h(".operate", deploymentButtons(deployment, reload)),
    iconButton("update", `Rename ${file}`, () => renameFile(file, reload)),
    iconButton(
      "trash",
      `Delete ${file}`,
      (event) => event.detail < 2 && deleteFile(file, deployment, reload),
    ),
  );
}

function newPipeline() {
  const file = h("input.code", { "aria-label": "File", required: true, placeholder: "my_pipeline.yaml" });
  function oninput() {
    const words = name.value.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["pipeline"];
    file.value = `${words.join("_")}.yaml`;
  }
  const name = h("input", { "aria-label": "Name", required: true, placeholder: "My pipeline", oninput });
  const fields = [
    setting("Name", null, name),
    setting("File", "Paths in the pipeline start at this file's folder.", file),
  ];
  formDialog("New pipeline", fields, "Create", async () => {
    await post("create", { file: file.value, name: name.value });
    location.hash = encodeURIComponent(file.value);
  });
}

async function deleteFile(file, deployment, then) {
  const version = await get("version", { file });
  const text = `${deployment ? "Its deployment is stopped and removed. " : ""}What it wrote stays, and the file is kept beside it as a .bak copy.`;
  formDialog(`Delete ${file}?`, h("p", text), "Delete", async () => {
    const copy = await post("delete", { file, version });
    if (copy) toast(`${file} is deleted. A copy is kept as \`${copy}\`.`);
    await then();
  });
}

function renameFile(file, then) {
  const folder = file.slice(0, file.lastIndexOf("/") + 1);
  const name = h("input.code", {
    "aria-label": "File name",
    required: true,
    value: fileName(file),
  });
  const help = "To change the name that is shown, open the pipeline and click its title.";
  formDialog("Rename the file", setting("File name", help, name), "Rename", async () => {
    await post("rename", { file, to: folder + name.value });
    await then();
  });
}
