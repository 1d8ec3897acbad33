// Finding data: browsing a folder, typing a URL, or dropping a file.

import { get, postBytes } from "./api.js";
import { button, h, icon, notice, show } from "./dom.js";
import { ask, dialog, toast } from "./overlays.js";
import { percent, sentence, size } from "./wording.js";

const PART_BYTES = 8 << 20;

export function addSource(session) {
  const add = (key, value) => session.edit({ do: "add_source", settings: new Map([[key, value]]) });
  function other(label, key, value) {
    function onclick() {
      opened.close();
      add(key, value);
    }
    return button(label, onclick, { symbol: key, kind: "quiet" });
  }
  const flow = session.box?.flow ?? session.pipeline?.flows[0];
  const others = [other("A stream", "stream", "events"), flow && other("Another flow", "flow", flow)];
  const opened = browse(session, "Add a source", (path) => add("path", path), others);
}

export function browse(session, title, onChoose, otherActions = []) {
  const list = h(".files");
  const placeholder = "A path, a glob or a URL, such as hdfs://warehouse/events/*.avro";
  const address = h("input.code", { "aria-label": "Path or URL", placeholder, onkeydown });

  function onkeydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    choose(address.value);
  }

  function choose(path) {
    if (!path.trim()) return address.focus();
    opened.close();
    onChoose(path.trim());
  }

  async function open(folder) {
    address.value = folder;
    const entry = ({ name, isFolder, size: bytes, format }) =>
      h(
        "button",
        { "aria-label": name, onclick: () => (isFolder ? open(`${folder}${name}/`) : choose(folder + name)) },
        [
          icon(isFolder ? "folder" : "file"),
          h("b", name),
          format && h("span.type", format),
          h("span.size", !isFolder && size(bytes)),
        ],
      );
    const depth = session.file.split("/").length - 1;
    const isTop = folder === "../".repeat(depth) || /^\w+:\/\/[^/]*\/$/.test(folder);
    const parent = /^(\.\.\/)*$/.test(folder) ? `${folder}../` : folder.replace(/[^/]*\/$/, "");
    const up = !isTop && h("button", { onclick: () => open(parent) }, icon("up"), h("b", "Up one folder"));
    try {
      const entries = await get("browse", { file: session.file, path: folder, profile: session.profile });
      show(list, up, entries.length ? entries.map(entry) : h("p.help", "There is no data in this folder."));
    } catch (error) {
      show(list, up, notice("error", sentence(error.message)));
    }
  }

  const onchange = async () => choose(await upload(session, picker.files[0]));
  const picker = h("input", { type: "file", hidden: true, onchange });
  const look = button("Open folder", () => open(address.value.replace(/([^/])$/, "$1/")));
  const zone = h(
    "button.drop-zone",
    { onclick: () => picker.click() },
    icon("upload"),
    "Drop a file, or pick one, to copy it beside the pipeline",
  );
  const actions = [
    otherActions,
    h(".spacer"),
    button("Use this path", () => choose(address.value), { kind: "primary" }),
  ];
  const opened = dialog(title, [h(".inline", address, look), list, zone, picker], { actions, kind: "wide" });
  onFiles(opened, async ([file]) => choose(await upload(session, file)));
  open("");
  return opened;
}

export function acceptFiles(page, session) {
  onFiles(page, async (files) => {
    for (const file of files) {
      const path = await upload(session, file);
      if (path) await session.edit({ do: "add_source", settings: new Map([["path", path]]) });
    }
  });
}

function onFiles(element, receive) {
  element.addEventListener("dragover", (event) =>
    element.classList.toggle("receiving", event.dataTransfer.types.includes("Files")),
  );
  element.addEventListener("dragleave", () => element.classList.remove("receiving"));
  element.addEventListener("drop", ({ dataTransfer }) => {
    element.classList.remove("receiving");
    if (dataTransfer.files.length) receive([...dataTransfer.files]);
  });
}

/** Gives the name to read, or nothing if the user thinks better of it. */
async function upload(session, file) {
  try {
    await sendInParts(session, file);
  } catch (error) {
    if (error.status !== 409) throw error;
    const text = `${file.name} is already beside the pipeline, and was not replaced.`;
    if (!(await ask("The file is there", text, { use: "Use that file" }))) return "";
  }
  return file.name;
}

async function sendInParts(session, file) {
  for (let offset = 0, last = false; !last; offset += PART_BYTES) {
    last = offset + PART_BYTES >= file.size;
    await postBytes(
      "upload",
      { file: session.file, name: file.name, offset, last },
      file.slice(offset, offset + PART_BYTES),
    );
    toast(
      last
        ? `Copied ${file.name} beside the pipeline.`
        : `Copying ${file.name}: ${percent(offset / file.size)}`,
    );
  }
}
