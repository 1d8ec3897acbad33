// One open pipeline. Its whole state is its text: the server turns an edit into a new text and what that shows.

import { get, post } from "./api.js";
import { ask, showError, toast } from "./overlays.js";

const WATCH_MILLISECONDS = 2000;

export class Session {
  pipeline = null; // the graph and its mistakes
  node = null; // the selected node's settings
  preview = null;
  unreadable = null; // the mistakes of a text that has no graph
  parameters = {};
  asOf = null;
  wantsStatistics = false;
  run = null; // the run whose counts stand on the arrows
  past = [];
  future = [];

  #events = new EventTarget();
  #closing = new AbortController();
  #waiting = [];
  #working = null;
  #saving = Promise.resolve();
  #typing = null;

  static async open(file, catalog) {
    const unknown = { profiles: [], default: null }; // the view reports what is wrong with refold.yaml
    const [saved, profiles] = await Promise.all([
      get("file", { file }),
      get("profiles", { file }).catch(() => unknown),
    ]);
    const profile = profiles.default ?? "local";
    return Object.assign(new Session(), {
      file,
      catalog,
      saved,
      text: saved.text,
      profiles: profiles.profiles,
      profile,
    });
  }

  async start() {
    await this.select(null);
    const boxes = this.pipeline?.boxes ?? [];
    if (boxes.length) this.select((boxes.find((box) => box.role === "step") ?? boxes[0]).id);
    this.every(WATCH_MILLISECONDS, () => this.#followDisk());
  }

  close() {
    this.#closing.abort();
  }

  get signal() {
    return this.#closing.signal;
  }

  get isChanged() {
    return this.text !== this.saved.text;
  }

  get box() {
    return this.pipeline?.boxes.find((box) => box.id === this.node?.id);
  }

  /** What every request about the text has. */
  get draft() {
    const { file, text, profile, parameters } = this;
    return { file, text, profile, parameters, as_of: this.asOf, node: this.node?.id };
  }

  step(kind) {
    return this.catalog.steps.find((step) => step.kind === kind);
  }

  on(name, listener) {
    this.#events.addEventListener(name, (event) => listener(event.detail));
  }

  emit(name, detail) {
    this.#events.dispatchEvent(new CustomEvent(name, { detail }));
  }

  /** Repeats `action` while the pipeline is open and seen. A failure waits for the next turn. */
  async every(milliseconds, action) {
    while (!this.signal.aborted) {
      if (!document.hidden) await action().catch(console.warn);
      await new Promise((resolve) => setTimeout(resolve, milliseconds));
    }
  }

  select(node) {
    return this.#request({ change: () => ({ node }) });
  }

  refresh() {
    return this.#request({ change: () => ({}), keepsForm: true });
  }

  edit(edit) {
    return this.#request({ change: () => ({ edit }), isUndoable: true });
  }

  /** An edit from the form, which stays as it is. What is typed into one field is one step to undo. */
  type(edit) {
    const field = document.activeElement.matches("input:not([type=checkbox]), textarea")
      ? document.activeElement
      : {};
    // Each keystroke edits the text from before the first, so a setting that is empty for a moment keeps its comment.
    const change = () => ({ edit, text: this.#typing.text });
    return this.#request({ change, field, isUndoable: true, keepsForm: true });
  }

  /** Opens the sources that were left alone while their names were being typed. */
  async finishTyping() {
    await this.#working;
    if (this.pipeline?.isWaiting) this.refresh();
  }

  typeText(text, field) {
    return this.#request({ change: () => ({ text }), field, isUndoable: true });
  }

  undo() {
    return this.#request({ change: () => this.#travel(this.past, this.future) });
  }

  redo() {
    return this.#request({ change: () => this.#travel(this.future, this.past) });
  }

  /** Whether the file now holds the text. */
  save() {
    const next = () => this.#save();
    this.#saving = this.#saving.then(next, next);
    return this.#saving;
  }

  async #save() {
    await this.#working;
    if (!this.isChanged) return true;
    const { file, text } = this;
    try {
      this.saved = { text, version: await post("save", { file, text, version: this.saved.version }) };
    } catch (error) {
      if (error.status !== 409) throw error;
      return this.#resolveConflict();
    }
    this.emit("saved");
    return true;
  }

  async mayClose() {
    await Promise.allSettled([this.#working, this.#saving]);
    if (!this.isChanged) return true;
    const choice = await ask("Save your changes?", `${this.file} has changes that are not saved.`, {
      discard: "Discard",
      save: "Save",
    });
    return choice === "discard" || (choice === "save" && this.save());
  }

  async #resolveConflict() {
    const text = `${this.file} was changed outside the studio, so nothing was saved. Save yours as a copy, or load the file as it is now; Undo then brings your version back.`;
    const choice = await ask("The file has changed on disk", text, {
      copy: "Save a copy",
      load: "Load the file",
    });
    if (choice === "load") await this.#load();
    if (choice === "copy") {
      const file = this.file.replace(
        /(\.ya?ml)$/,
        `-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}$1`,
      );
      this.saved = { text: this.text, version: await post("save", { file, text: this.text, version: "" }) };
      location.hash = encodeURIComponent(file);
    }
    return false;
  }

  async #followDisk() {
    const known = this.saved;
    const version = await get("version", { file: this.file });
    if (version && version !== known.version && known === this.saved && !this.isChanged && !this.#working) {
      await this.#load();
      toast(`${this.file} changed on disk, and was loaded again.`);
    }
  }

  async #load() {
    const saved = await get("file", { file: this.file });
    await this.#request({ change: () => ({ text: saved.text }), isUndoable: true });
    if (this.text === saved.text) this.saved = saved;
    this.emit("saved");
  }

  #travel(from, to) {
    if (!from.length) return {};
    to.push({ text: this.text, node: this.node?.id });
    return from.pop();
  }

  /** One request is under way at a time, and a keystroke replaces the one that still waits before it. */
  #request(task) {
    if (task.field && this.#waiting.at(-1)?.field === task.field) this.#waiting.pop();
    this.#waiting.push(task);
    this.emit("busy", { keepsForm: task.keepsForm });
    return (this.#working ??= this.#work());
  }

  async #work() {
    while (this.#waiting.length) {
      await this.#send(this.#waiting.shift()).catch(showError);
    }
    this.#working = null;
    this.emit("idle");
  }

  async #send({ change, field, isUndoable, keepsForm }) {
    const before = { text: this.text, node: this.node?.id };
    if (field !== this.#typing?.field) this.#typing = field && { field, text: this.text };
    const options = { statistics: this.wantsStatistics, is_typing: field instanceof Element };
    const view = await post("view", { ...this.draft, ...options, ...change() });
    if (isUndoable && view.text !== before.text) {
      if (!this.#typing?.isRemembered) this.past.push(before);
      if (this.#typing) this.#typing.isRemembered = true;
      this.future = [];
    }
    Object.assign(this, { unreadable: null }, view);
    this.emit("view", { keepsForm });
  }
}
