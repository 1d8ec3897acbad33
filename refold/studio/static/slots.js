// A slot is one text field of a form, with room for its result type and its mistake.

import { offerCompletions } from "./completion.js";
import { h, show } from "./dom.js";
import { mistakeText } from "./problems.js";

const slots = new WeakMap();
const PLACEHOLDERS = {
  avpath: ".path",
  "avpath-expression": ".path or expression",
  sql: "SELECT * FROM input",
};

/**
 * `place` has the `session`, the field's `label`, and `at()`, the keys that lead to it. For completion it may
 * have `within()`, the path that `.` stands for, or `flow()`, the flow whose fields it names.
 */
export function textSlot(schema, value, place, onChange) {
  const { format } = schema;
  const placeholder =
    place.placeholder ?? (typeof schema.default === "object" ? null : schema.default?.toString());
  const lines = String(value ?? "").split("\n").length; // an input would join them
  const input = h(format === "sql" || lines > 1 ? "textarea" : "input", {
    rows: format !== "sql" && lines > 1 && lines,
    class: (format || place.isCode) && "code",
    "aria-label": place.label,
    placeholder: placeholder || PLACEHOLDERS[format],
    spellcheck: "false",
    autocomplete: "off",
    oninput: () => onChange(input.value),
  });
  input.value = value ?? "";
  const isAvpath = format?.startsWith("avpath");
  if (isAvpath) offerCompletions(input, place);
  const [type, problem] = [h("span.type.result"), h(".problem")];
  const element = h(".slot", { class: place.isKey && "key" }, input, type, problem);
  slots.set(element, { place, input, type, problem, isAvpath });
  return element;
}

/** Shows each slot's type and mistake, and gives the mistakes that belong to no slot. */
export function annotate(form, mistakes, types) {
  const all = slotsIn(form);
  for (const slot of all) {
    const type = !slot.place.isKey && slot.isAvpath && types.find(([at]) => isSamePlace(at, slot.place.at()));
    show(slot.type, type?.[1]).title = type?.[1] ?? "";
    showMistake(slot, slot.place.ownMistake?.());
  }
  return mistakes.filter((mistake) => {
    const slot = slotOf(all, mistake);
    // A field that is still empty is not wrong yet.
    if (slot && (slot.input.value || !mistake.isUnfinished)) showMistake(slot, mistake);
    return !slot;
  });
}

/** The field that a mistake is about, if the form has one. */
export function fieldOf(form, mistake) {
  return slotOf(slotsIn(form), mistake)?.input;
}

function slotsIn(form) {
  return [...form.querySelectorAll(".slot")].map((element) => slots.get(element));
}

function slotOf(all, mistake) {
  const near = all.filter(({ place }) => place.at()[0] === mistake.at[0]);
  const here = near.filter(({ place }) => isSamePlace(place.at(), mistake.at));
  return [...here, ...near].find(({ input }) => input.value === mistake.text) ?? here.at(-1);
}

/** The only item of a list may be written without the list. */
function isSamePlace(one, other) {
  const [first, second] = [one, other].map((keys) => JSON.stringify(keys.filter((key) => key !== 0)));
  return first === second;
}

function showMistake({ input, problem, place }, mistake) {
  input.ariaInvalid = mistake ? "true" : null;
  if (mistake) input.closest("details")?.toggleAttribute("open", true);
  const points = mistake?.text === input.value && input.matches("input.code");
  const marginLeft = points && `clamp(0px, ${mistake.position}ch - ${input.scrollLeft}px, 100% - 3ch)`;
  const caret = points && h("span.caret", { style: { marginLeft } }, "^");
  show(problem, mistake && [caret, mistakeText(mistake, place.session)]);
}
