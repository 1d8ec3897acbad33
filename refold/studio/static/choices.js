// The profile, parameters and as-of date: one lasting setting for previews, Run, Deploy and Export.

import { post } from "./api.js";
import { button, h, notice, prose, showFor } from "./dom.js";
import { setting } from "./forms.js";
import { formDialog } from "./overlays.js";

export class Choices {
  #session;
  #keeping = Promise.resolve();

  /** `withheld` names the parameters that were set before, but not kept, as they may be secrets. */
  constructor(session, { profile, parameters, as_of, report, withheld }) {
    this.#session = session;
    Object.assign(this, { profile, parameters, as_of, report, withheld });
  }

  /** What a request has of them. A parameter that the pipeline no longer declares is left out. */
  get chosen() {
    const parameters = Object.entries(this.parameters).filter(([name]) => this.#isDeclared(name));
    return { profile: this.profile, parameters: Object.fromEntries(parameters), as_of: this.as_of };
  }

  get missing() {
    return this.withheld.filter((name) => this.#isDeclared(name) && !Object.hasOwn(this.parameters, name));
  }

  /** False if they must be completed first, which it asks for. */
  confirm() {
    if (this.missing.length) editChoices(this.#session);
    return !this.missing.length;
  }

  async change(changes) {
    Object.assign(this, changes);
    const keep = async () => {
      const { report, missing } = this;
      this.withheld = await post("choices", { ...this.#session.draft, report, withheld: missing });
      this.#session.emit("state");
    };
    await Promise.all([this.#session.refresh(), (this.#keeping = this.#keeping.then(keep, keep))]);
  }

  #isDeclared(name) {
    return !this.#session.pipeline || this.#session.pipeline.header.get("parameters")?.has?.(name);
  }
}

/** As a run, a deployment and the page all have them. */
export function settingsText({ profile, parameters, as_of }, hidden = []) {
  const values = Object.entries(parameters).map(
    ([name, value]) => `${name} = ${hidden.includes(name) ? "***" : value}`,
  );
  return [`Profile ${profile}`, ...values, as_of && `as of ${as_of}`].filter(Boolean).join(" · ");
}

/** Under the toolbar, whenever more than the profile is chosen. */
export function choicesStrip(session) {
  const element = h(".run-settings");

  function content() {
    const { chosen, missing, report, withheld } = session.choices;
    if (missing.length)
      return ["warning", `Enter \`${missing.join("`, `")}\` again: what may be a secret is not kept.`];
    if (!Object.keys(chosen.parameters).length && !chosen.as_of && !report) return [];
    return ["info", settingsText(chosen, withheld) + (report ? " · with a data report" : "")];
  }

  session.on("state", () => {
    const [kind, text] = content();
    const reset = () => session.choices.change({ parameters: {}, as_of: null, report: false, withheld: [] });
    const actions = [button("Change", () => editChoices(session)), button("Use the defaults", reset)];
    const said = h("span", kind === "info" ? text : prose(text));
    showFor(element, text, () => kind && notice(kind, said, actions));
  });
  return element;
}

export function editChoices(session) {
  const { choices, pipeline } = session;
  const declared = pipeline?.header.get("parameters");
  const inputs = [...(declared instanceof Map ? declared.keys() : [])].map((name) => {
    const isSet = Object.hasOwn(choices.parameters, name);
    const isSecret = choices.withheld.includes(name);
    const field = h("input.code", {
      "aria-label": name,
      type: isSecret && "password",
      value: isSet && choices.parameters[name],
      placeholder: !isSet && !isSecret && pipeline.parameters[name],
    });
    return [name, field];
  });
  function declare() {
    element.close();
    session.select(null);
  }
  const help = inputs.length
    ? "Previews, Run, Deploy and Export use these. An empty one takes the profile's value or its default."
    : "This pipeline has none. A parameter lets each run pick a path, an option or a value in an expression.";
  const asOf = h("input", { type: "date", "aria-label": "As of", value: choices.as_of });
  const report = h("input", { type: "checkbox", checked: choices.report });
  const fields = [
    h("p.help", help),
    inputs.map(([name, input]) => setting(name, declared.get(name)?.get?.("description"), input)),
    !inputs.length && button("Declare one", declare, { symbol: "plus", kind: "quiet" }),
    setting("As of", "The day that date parameters count from, and `$as_of`. By default, today.", asOf),
    !pipeline?.isStreaming && h("label.check", report, "Make a data report with each run"),
  ];
  const element = formDialog("Parameters", fields, "Apply", () => {
    const given = inputs.map(([name, input]) => [name, input.value]).filter(([, value]) => value);
    return choices.change({
      parameters: Object.fromEntries(given),
      as_of: asOf.value || null,
      report: report.checked,
      withheld: choices.withheld.filter((name) => given.some(([other]) => other === name)),
    });
  });
}
