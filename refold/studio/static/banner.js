// Says so whenever the form, the text and the file differ by more than unsaved changes.

import { button, download, h, notice, prose, showFor } from "./dom.js";
import { fileName, sentence } from "./wording.js";

export function banner(session) {
  const element = h(".banner", { role: "alert" });

  function content() {
    const { unsent, disk, file } = session;
    const discard = unsent && button("Discard the edit", () => session.discard());
    if (unsent?.isRefused) return ["error", `This edit is not applied. ${sentence(unsent.reason)}`, discard];
    if (unsent || !disk.isReachable) {
      const copy = () => download(fileName(file), session.unsent?.change.text ?? session.text);
      const restarted =
        "The studio was started again. Open the link that it printed; unsaved changes return there.";
      if (disk.isOutdated) return ["warning", restarted, button("Download the YAML", copy)];
      const fate = unsent ? "Your edit is kept in this browser, and is sent once it does." : "";
      return ["warning", `The studio does not answer. ${fate}`, button("Download the YAML", copy), discard];
    }
    if (disk.isMissing) return ["warning", `${file} is no longer on disk. Save writes it again.`];
    if (!disk.isInConflict) return [];
    const resolve = button("Choose a version", () => session.save());
    return ["warning", `${file} has changed on disk, and you have changes too.`, resolve];
  }

  session.on("state", () => {
    const [kind, text, ...actions] = content();
    showFor(element, text, () => kind && notice(kind, h("span", prose(text)), actions));
  });
  return element;
}
