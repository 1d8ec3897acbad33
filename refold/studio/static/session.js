// One open pipeline. Its whole state is its text: the server turns an edit into a new text and what that shows.

import { get, post } from "./api.js";
import { Choices } from "./choices.js";
import { Disk } from "./disk.js";
import { Identities } from "./identities.js";
import { ask, showError, toast } from "./overlays.js";
import { Recovery } from "./recovery.js";

const WATCH_MILLISECONDS = 2000;
const NO_ANSWER = [0, 401]; // a studio that was started again has another token

export class Session {
  pipeline = null; // the graph and its mistakes
  node = null; // the selected node's settings
  preview = null;
  unreadable = null; // the mistakes of a text that has no graph
  unsent = null; // a typed change that is not in the text: {change, reason, isRefused}
  isFormBehind = false; // whether an alias in the form has followed the anchor that was edited
  identities = new Identities();
  wantsStatistics = false;
  look = { search: "" }; // which fields the preview shows
  run = null; // the run whose counts stand on the arrows
  past = [];
  future = [];

  #events = new EventTarget();
  #closing = new AbortController();
  #waiting = [];
  #working = null;
  #typing = null;
  #typed = null; // the latest typed change, until the server has taken it
  #recovery = null;

  static async open(file, catalog) {
    const unknown = { profiles: [], default: null }; // the view reports what is wrong with refold.yaml
    const [saved, profiles, kept] = await Promise.all([
      get("file", { file }),
      get("profiles", { file }).catch(() => unknown),
      get("choices", { file }),
    ]);
    const profile = kept.profile ?? profiles.default ?? "local";
    const session = new Session();
    const disk = new Disk(session, saved);
    return Object.assign(session, {
      file,
      catalog,
      disk,
      text: saved.text,
      profiles: profiles.profiles,
      choices: new Choices(session, { ...kept, profile }),
    });
  }

  async start() {
    this.#recovery = new Recovery(this.disk.path);
    const work = this.#recovery.take();
    if (work && (work.typed || work.text !== this.text)) await this.#restore(work);
    else {
      await this.select(null);
      const boxes = this.pipeline?.boxes ?? [];
      if (boxes.length) this.select((boxes.find((box) => box.role === "step") ?? boxes[0]).id);
    }
    this.on("state", () => this.#keep());
    this.every(WATCH_MILLISECONDS, async () => {
      await this.disk.follow();
      if (this.unsent && this.disk.isReachable) await this.retry();
    });
  }

  close() {
    this.#closing.abort();
    this.#recovery?.keep(null);
  }

  get signal() {
    return this.#closing.signal;
  }

  get isChanged() {
    return this.text !== this.disk.saved.text || Boolean(this.unsent) || this.disk.isMissing;
  }

  get isBusy() {
    return Boolean(this.#working);
  }

  get box() {
    return this.pipeline?.boxes.find((box) => box.id === this.node?.id);
  }

  /** What every request about the text has. */
  get draft() {
    const { profile, parameters, as_of } = this.choices;
    return { file: this.file, text: this.text, profile, parameters, as_of, node: this.node?.id };
  }

  get profile() {
    return this.choices.profile;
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
    const identity = this.identities.of(node);
    return this.#request({ change: () => ({ node: identity?.id ?? node }) });
  }

  refresh() {
    return this.#request({ change: () => ({}), keepsForm: true, onlyLooks: true });
  }

  async resample() {
    await post("resample");
    await this.refresh();
  }

  edit(edit) {
    const pinned = this.identities.pinned(edit);
    return this.#request({ change: () => ({ edit: pinned() }), isUndoable: true });
  }

  /** It leaves nothing selected, so doing it twice removes no more. */
  removeSelected() {
    const change = () => (this.node ? { edit: { do: "remove", node: this.node.id } } : {});
    return this.#request({ change, isUndoable: true });
  }

  /** An edit from the form, which stays as it is. What is typed into one field is one step to undo. */
  type(edit) {
    const field = document.activeElement.matches("input:not([type=checkbox]), textarea")
      ? document.activeElement
      : {};
    // Each keystroke edits the text from before the first, so a setting that is empty for a moment keeps its comment.
    const change = () => ({ edit, text: this.#typing.text });
    return this.#request({ change, typed: { edit }, field, isUndoable: true, keepsForm: true });
  }

  /** Opens the sources that were left alone while their names were typed, and redraws a form that is behind. */
  async finishTyping() {
    await this.#working;
    if (this.isFormBehind && !this.unsent) this.select(this.node?.id);
    else if (this.pipeline?.isWaiting) this.refresh();
  }

  typeText(text, field) {
    return this.#request({ change: () => ({ text }), typed: { text }, field, isUndoable: true });
  }

  replaceText(text) {
    return this.#request({ change: () => ({ text }), isUndoable: true });
  }

  /** Waits for what is under way, and sends again what got no answer. */
  async retry() {
    await this.#working;
    if (this.unsent && !this.unsent.isRefused)
      await this.#resend(this.unsent.change, "edit" in this.unsent.change);
  }

  async discard() {
    await this.#working;
    this.unsent = this.#typed = null;
    this.emit("view", {});
    this.emit("state");
  }

  undo() {
    return this.unsent ? this.discard() : this.#travel("past", "future");
  }

  redo() {
    return this.#travel("future", "past");
  }

  /** Whether the file now holds what the page shows. */
  save() {
    return this.disk.save();
  }

  async mayClose() {
    await Promise.all([this.#working, this.disk.settled()]);
    if (!this.isChanged) return true;
    const choice = await ask("Save your changes?", `${this.file} has changes that are not saved.`, {
      discard: "Discard",
      save: "Save",
    });
    return choice === "discard" || (choice === "save" && this.save());
  }

  #keep() {
    const { text, disk, node } = this;
    const hasWork = (this.#typed || text !== disk.saved.text) && !this.signal.aborted;
    this.#recovery.keep(hasWork && { text, saved: disk.saved, node: node?.id, typed: this.#typed });
  }

  async #restore({ text, saved, node, typed }) {
    this.disk.saved = saved;
    this.text = saved.text;
    this.#request({ change: () => ({ text, node }), isUndoable: true });
    await (typed ? this.#resend(typed, false) : this.#working);
    toast("Your unsaved changes are back.", "info");
  }

  #resend(typed, keepsForm) {
    return this.#request({ change: () => typed, typed, isUndoable: true, keepsForm });
  }

  #travel(from, to) {
    const onDone = (before) => this[from].pop() && this[to].push(before);
    return this.#request({ change: () => this[from].at(-1) ?? {}, onDone });
  }

  /** One request is under way at a time, and a keystroke replaces the one that still waits before it. */
  #request(task) {
    if (task.field && this.#waiting.at(-1)?.field === task.field) this.#waiting.pop();
    this.#waiting.push(task);
    this.#typed = task.typed ?? this.#typed;
    this.emit("busy", { keepsForm: task.keepsForm });
    if (task.typed) this.emit("state");
    return (this.#working ??= this.#work());
  }

  async #work() {
    while (this.#waiting.length) {
      const task = this.#waiting.shift();
      await this.#send(task).catch((error) => this.#fail(task, error));
      this.emit("state");
    }
    this.#working = null;
    this.emit("idle");
  }

  /** An unsent change holds its place: only more typing there, or discarding it, moves on. */
  #isHeldUp({ typed, onlyLooks }) {
    return this.unsent && !onlyLooks && !(typed && "edit" in typed === "edit" in this.unsent.change);
  }

  #fail(task, error) {
    const { typed, keepsForm } = task;
    if (this.#isHeldUp(task)) return showError(error);
    if (typed)
      this.unsent = { change: typed, reason: error.message, isRefused: !NO_ANSWER.includes(error.status) };
    else showError(error);
    if (this.pipeline) this.emit("view", { keepsForm }); // any other control goes back to what the text says
  }

  async #send(task) {
    if (this.#isHeldUp(task)) throw new Error("An edit is not applied yet. Correct it or discard it first.");
    const { change, typed, field, isUndoable, keepsForm, onDone } = task;
    const before = { text: this.text, node: this.node?.id };
    if (field !== this.#typing?.field) this.#typing = field && { field, text: this.text };
    const options = {
      statistics: this.wantsStatistics,
      look: this.look,
      input_fields: !(keepsForm && typed),
      is_typing: field instanceof Element,
    };
    const { formerIds, remark, ...view } = await post("view", { ...this.draft, ...options, ...change() });
    if (isUndoable && view.text !== before.text) {
      if (!this.#typing?.isRemembered) this.past.push(before);
      if (this.#typing) this.#typing.isRemembered = true;
      this.future = [];
    }
    if (remark) toast(remark, "info");
    onDone?.(before);
    if (view.node && !options.input_fields) view.node.fields = this.node.fields;
    if (typed) this.unsent = null;
    if (typed === this.#typed) this.#typed = null;
    Object.assign(this, { unreadable: null }, view);
    this.identities.follow(view.pipeline?.boxes ?? [], (id) =>
      view.text === before.text ? id : formerIds?.[id],
    );
    this.emit("view", { keepsForm });
  }
}
