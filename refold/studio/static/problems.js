// The count of the pipeline's mistakes, and their list.

import { h, icon, prose, show } from "./dom.js";
import { popover } from "./overlays.js";
import { counted, sentence } from "./wording.js";

export function problemsButton(session) {
  const mistakes = () => session.unreadable ?? session.pipeline.mistakes;
  const element = h("button.status", { hidden: true, onclick: () => mistakes().length && list() });

  function list() {
    const opened = popover(element, h(".problems", mistakes().map(entry)));
    opened.addEventListener("click", () => opened.hidePopover());
  }

  function entry(mistake) {
    const box = session.pipeline?.boxes.find(({ id }) => id === mistake.node);
    const place = [box?.title, mistake.line && `line ${mistake.line}`].filter(Boolean).join(", ");
    return h(
      "button",
      { onclick: () => session.select(mistake.node) },
      h("b", place || "Pipeline"),
      mistakeText(mistake),
    );
  }

  session.on("view", () => {
    const all = mistakes();
    const wrong = all.filter((mistake) => !mistake.isUnfinished).length;
    const [kind, symbol, text] = wrong
      ? ["failed", "warning", counted(wrong, "problem")]
      : all.length
        ? ["waiting", "info", "Unfinished"]
        : ["complete", "check", "No problems"];
    show(element, icon(symbol), text).className = `status ${kind}`;
    element.hidden = !all.length && !session.pipeline.boxes.length;
  });
  return element;
}

export function mistakeText({ message, hint }) {
  return h("span.mistake", prose(sentence(message)), hint && h("span.hint", prose(sentence(hint))));
}
