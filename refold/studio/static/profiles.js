// The run profiles and connections of refold.yaml: their list, and a form for each that can test it.

import { get, post } from "./api.js";
import { button, h, icon, iconButton, notice, prose, select, show } from "./dom.js";
import { control, modelForm, setting, settings } from "./forms.js";
import { ask, dialog, toast } from "./overlays.js";
import { mistakeText } from "./problems.js";
import { annotate, fieldOf } from "./slots.js";
import { sentence } from "./wording.js";

const OWN_KEYS = ["engine", "description", "parameters"];

/** Those that serve the pipeline `file`. `onChange` gets each saved change, and the profiles after it. */
export async function editProfiles(file, onChange) {
  const list = h(".profiles");

  /** What the forms need. A change is refused if the file is no longer the one that was listed. */
  const page = {
    test: (change) => post("profile_settings/test", { file, ...change }),
    async save(change) {
      const request = { file, version: page.found.version, ...change };
      const outcome = await post("profile_settings/change", request).finally(load);
      if (outcome.said) toast(outcome.said, "info");
      if (!outcome.mistakes.length) onChange?.(change, page.found.profiles);
      return outcome;
    },
  };

  async function load() {
    const found = (page.found = await get("profile_settings", { file }));
    const where = `They are kept in \`${found.path}\`. A connection's name stands as the host in a URL.`;
    show(
      list,
      h("p.help", prose(where)),
      found.profiles.map((profile) => profileCard(page, profile)),
    );
  }

  await load();
  const add = button("New profile", () => profileForm(page, {}), { symbol: "plus" });
  dialog("Profiles and connections", list, { actions: add, kind: "wide" });
}

function profileCard(page, profile) {
  function entry(symbol, { name }, what, detail, edit, place) {
    async function remove() {
      const text = `Pipelines that use ${name} will no longer run.`;
      if ((await ask(`Delete the ${what} ${name}?`, text, { keep: "Cancel", go: "Delete" })) !== "go") return;
      const { mistakes } = await page.save({ ...place, old_name: name });
      if (mistakes.length) toast(sentence(mistakes[0].message), "error");
    }
    return h(
      ".entry",
      icon(symbol),
      h("b", name),
      h("span.type", detail),
      iconButton("update", `Edit the ${what} ${name}`, edit),
      (place || name !== "local") && iconButton("trash", `Delete the ${what} ${name}`, remove),
    );
  }
  const connection = (own) =>
    entry("source", own, "connection", own.kind, () => connectionForm(page, profile.name, own), {
      profile: profile.name,
      kind: own.kind,
    });
  const about = [`${profile.settings.get("engine") ?? "local"} engine`, profile.settings.get("description")];
  return h(
    "section",
    { "aria-label": `Profile ${profile.name}` },
    entry("settings", profile, "profile", about.filter(Boolean).join(" · "), () =>
      profileForm(page, profile),
    ),
    profile.connections.map(connection),
    button("New connection", () => connectionForm(page, profile.name, {}), { symbol: "plus", kind: "quiet" }),
  );
}

function profileForm(page, profile) {
  const { common, engines } = page.found;
  const [values, place] = [new Map(profile.settings), placeOf(profile)];
  const own = new Map([...values].filter(([key]) => OWN_KEYS.includes(key)));
  const engineValues = new Map([...values].filter(([key]) => !OWN_KEYS.includes(key)));
  const engine = kindedForm(place, engineValues, own.get("engine") ?? "local", (name) => {
    const schema = engines[name] ?? {};
    return { schema, essentials: Object.keys(schema.properties ?? {}) };
  });
  const name = nameField(profile.name);
  const properties = { ...common.properties };
  properties.engine = { ...properties.engine, enum: Object.keys(engines) };
  properties.parameters = { ...properties.parameters, labels: ["Parameter", "Value"] };
  const onChange = () => engine.switchTo(own.get("engine") ?? "local");
  const content = [
    setting("Name", null, name),
    settings(properties, OWN_KEYS, own, place, onChange),
    engine.element,
  ];
  testedDialog(page, profile.name ? "Edit the profile" : "New profile", content, () => ({
    old_name: profile.name,
    name: name.value.trim(),
    settings: new Map([...own, ...engine.values]),
  }));
}

function connectionForm(page, profile, connection) {
  const { kinds } = page.found;
  const first = connection.kind ?? Object.keys(kinds).find((kind) => kind !== "fsspec");
  const form = kindedForm(placeOf(connection), new Map(connection.settings), first, (kind) => kinds[kind]);
  const name = nameField(connection.name);
  const url = h("input.code", { "aria-label": "URL to test", spellcheck: "false" });
  const about = h("p.help");
  const named = setting(
    "Name",
    "The URL's host, such as an S3 bucket, or its scheme to serve all hosts.",
    name,
  );
  const tested = setting("URL to test", "It is only looked at, and is not saved.", url);
  const chosenName = () => (kinds[form.kind].hasUrls ? name.value.trim() : form.kind);

  async function follow() {
    named.hidden = tested.hidden = name.disabled = !kinds[form.kind].hasUrls;
    show(about, prose(kinds[form.kind].schema.description?.split("\n\n")[0]));
    url.placeholder = await get("profile_settings/url", { kind: form.kind, name: chosenName() || "NAME" });
  }
  function onKind(kind) {
    form.switchTo(kind);
    follow();
  }
  name.addEventListener("input", follow);
  const kind = setting("Kind", null, [select("Kind", Object.keys(kinds), first, onKind), about]);
  const title = connection.name ? "Edit the connection" : "New connection";
  testedDialog(page, title, [kind, named, form.element, tested], () => ({
    profile,
    kind: form.kind,
    old_name: connection.name,
    name: chosenName(),
    settings: form.values,
    url: url.value.trim(),
  }));
  follow();
}

const placeOf = ({ inherited }) => ({ inherited, at: () => [], isCode: true });
const nameField = (value) => h("input.code", { "aria-label": "Name", required: true, value });

/** The form of one of several models. What was typed for another waits for its return. */
function kindedForm(place, values, first, modelOf) {
  const byKind = { [first]: values };
  const form = { element: h(".form"), switchTo };

  function switchTo(kind) {
    if (kind === form.kind) return;
    Object.assign(form, { kind, values: (byKind[kind] ??= new Map()) });
    const model = modelOf(kind);
    const extra = model.schema.additionalProperties === true;
    show(
      form.element,
      (extra ? openForm : modelForm)(model, form.values, place, () => {}),
    );
  }
  switchTo(first);
  return form;
}

/** For a model that also takes keys that it does not list. */
function openForm({ schema }, values, place, onChange) {
  const others = () => [...values].filter(([key]) => !Object.hasOwn(schema.properties, key));
  function setOthers(given = new Map()) {
    others().forEach(([key]) => values.delete(key));
    given.forEach((value, key) => values.set(key, value));
  }
  const label = "Other settings";
  return [
    settings(schema.properties, Object.keys(schema.properties), values, place, onChange),
    setting(label, null, control({ type: "object" }, new Map(others()), { ...place, label }, setOthers)),
  ];
}

function testedDialog(page, title, content, change) {
  const verdict = h(".notices.verdict", { role: "status" });

  async function send(action) {
    test.disabled = save.disabled = true;
    show(verdict, action === page.test && notice("info", "Waiting for an answer…"));
    const { said, mistakes } = await action(change()).catch(({ message }) => ({
      mistakes: [{ at: [], message }],
    }));
    test.disabled = save.disabled = false;
    const loose = annotate(
      form,
      mistakes.map((mistake) => ({ ...mistake, isUnfinished: false })),
      [],
    );
    show(
      verdict,
      said && notice("done", said),
      loose.map((mistake) => notice("error", mistakeText(mistake))),
    );
    const field = mistakes.length > 0 && fieldOf(form, mistakes[0]);
    if (field) field.closest("details")?.toggleAttribute("open", true);
    (field || test).focus();
    return !mistakes.length;
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (await send(page.save)) element.close();
  }

  const form = h("form.form", { id: "profile-form", onsubmit }, content);
  const test = button("Test", () => form.reportValidity() && send(page.test));
  const save = button("Save", null, { kind: "primary", type: "submit", form: "profile-form" });
  const actions = [test, h(".spacer"), button("Cancel", () => element.close()), save];
  const element = dialog(title, form, { actions, kind: "medium" });
  element.lastChild.before(verdict);
}
