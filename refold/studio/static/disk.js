// The pipeline's file: saving it, following what others do to it, and keeping both sides of a conflict.

import { get, post } from "./api.js";
import { ask, toast } from "./overlays.js";

export class Disk {
  isReachable = true;
  isOutdated = false; // a studio that was started again has another token

  #session;
  #saving = Promise.resolve();

  /** `saved` is the text and version that the page's text started from; `version` is the file's own. */
  constructor(session, { text, version, path }) {
    this.#session = session;
    Object.assign(this, { saved: { text, version }, version, path });
  }

  get isMissing() {
    return this.version === "";
  }

  get isInConflict() {
    return !this.isMissing && this.version !== this.saved.version && this.#session.isChanged;
  }

  /** Whether the file now holds what the page shows. */
  save() {
    const next = () => this.#save();
    return (this.#saving = this.#saving.then(next, next));
  }

  async follow() {
    const [session, known] = [this.#session, this.saved];
    const version = await get("version", { file: session.file }).catch((error) => error);
    await this.settled();
    this.isReachable = !(version instanceof Error);
    this.isOutdated = version.status === 401;
    if (this.isReachable && known === this.saved) this.version = version;
    if (this.version !== this.saved.version && this.isReachable && !session.isChanged && !session.isBusy) {
      await this.#load(await get("file", { file: session.file }));
      toast(`${session.file} changed on disk, and was loaded again.`);
    }
    session.emit("state");
  }

  settled() {
    return Promise.allSettled([this.#saving]);
  }

  async #save() {
    const session = this.#session;
    await session.retry();
    if (session.unsent) toast("Nothing was saved, as an edit is not applied yet.", "error");
    if (session.unsent || !session.isChanged) return !session.unsent;
    try {
      await this.#write(this.isMissing ? "" : this.saved.version);
    } catch (error) {
      if (error.status !== 409) throw error;
      return this.#resolveConflict();
    }
    return true;
  }

  async #write(version) {
    const { file, text } = this.#session;
    this.#agree({ text, version: await post("save", { file, text, version }) });
  }

  async #resolveConflict() {
    const { file } = this.#session;
    const text = `${file} was changed outside the studio, so nothing was saved. Choose the version to go on with. The other is kept beside it as a copy.`;
    const choices = { mine: "Keep mine", load: "Load the file" };
    const choice = await ask("The file has changed on disk", text, choices);
    if (!choice) return false;
    const theirs = await get("file", { file });
    const copy = await post("set_aside", { file, text: (choice === "mine" ? theirs : this.#session).text });
    await (choice === "mine" ? this.#write(theirs.version) : this.#load(theirs));
    toast(`${choice === "mine" ? "The other" : "Your"} version is kept as \`${copy}\`.`);
    return choice === "mine";
  }

  async #load({ text, version }) {
    await this.#session.replaceText(text);
    if (this.#session.text === text) this.#agree({ text, version });
  }

  #agree(saved) {
    Object.assign(this, { saved, version: saved.version });
    this.#session.emit("state");
  }
}
