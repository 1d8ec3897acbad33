// The file's text, beside the graph. A coloured copy lies under the transparent text area.

import { h, notice, show } from "./dom.js";
import { mistakeText } from "./problems.js";

const LINE = /^(\s*(?:- )*)((?:[^\s#].*?)??:(?=\s|$))?(.*?)((?:^|\s)#.*)?$/;

export function yamlPane(session) {
  const coloured = h("pre", { "aria-hidden": "true" });
  const failure = h("div");
  const area = h("textarea", { "aria-label": "YAML", spellcheck: "false", wrap: "off", oninput });
  let isBehind = false; // whether the session has yet to see what was typed

  function oninput() {
    isBehind = true;
    paint();
    session.typeText(area.value, area);
  }

  function paint() {
    const wrong = new Set(
      (session.unreadable ?? session.pipeline.mistakes).map((found) => !found.isUnfinished && found.line),
    );
    const lines = area.value.split("\n").map((line, index) => {
      const [, indent, key, value, comment] = line.match(LINE) ?? [line, "", "", line];
      const marks = [wrong.has(index + 1) && "wrong", session.box?.line === index + 1 && "selected"];
      return h("span.line", { class: marks }, indent, h("span.key", key), value, h("span.comment", comment));
    });
    show(coloured, lines);
  }

  function revealSelected() {
    if (document.activeElement !== area)
      coloured.querySelector(".selected")?.scrollIntoView({ block: "nearest", inline: "start" });
  }

  const pane = h("section.yaml", h(".sheet", h("div", coloured, area)), failure);
  session.on("idle", () => (isBehind = false));
  session.on("view", () => {
    const text = session.unsent?.change.text ?? session.text;
    if (!isBehind && area.value !== text) area.value = text;
    area.readOnly = Boolean(session.unsent?.change.edit);
    if (session.unreadable || session.unsent?.change.text) session.emit("yaml", true);
    show(
      failure,
      session.unreadable?.map((mistake) => notice("error", mistakeText(mistake))),
    );
    paint();
    revealSelected();
  });
  new ResizeObserver(revealSelected).observe(pane); // a hidden pane cannot scroll
  return pane;
}
