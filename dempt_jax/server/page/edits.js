// The edits of one document that the server has not acknowledged. Each row has at most one.
//
// An edit's `status` is one of:
//   draft     typed, and not sent
//   saving    sent, with no answer yet
//   failed    the answer did not come, so the server may have it or not
//   refused   the server rejects its text
//   conflict  someone else has changed the row since `base`

import { call } from "./common.js";
import { forServer, fromServer, rangesOf } from "./spans.js";

const PATIENCE = 15_000;
/** The server takes this page's saves in the order of `sequence`, and never for a conflict. */
const editor = crypto.getRandomValues(new Uint32Array(4)).join("-");
let sequence = 0;

const storageKey = (id) => `edits of ${id}`;
const baseOf = ({ revision, translation, state }) => ({ revision, translation, state });
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Returns a row's text and spans as they are saved. */
export const contentOf = (row) => ({ text: row.translation ?? "", spans: rangesOf(row) });
export const needsDecision = (edit) => ["failed", "refused", "conflict"].includes(edit?.status);
export const storedEdits = (id) => JSON.parse(sessionStorage.getItem(storageKey(id)) ?? "[]");

function trimmed({ text, spans }) {
  const [kept, cut] = [text.trim(), text.length - text.trimStart().length];
  const within = (offset) => Math.min(Math.max(offset - cut, 0), kept.length);
  const unspaced = ([start, end]) => [start, start + text.slice(start, end).trimEnd().length];
  return { text: kept, spans: spans.map((range) => range && unspaced(range).map(within)) };
}

export class Edits {
  /** `onChange` gets the position of a row whose edit has changed, and `onSaved` each saved row. */
  constructor(id, onChange, onSaved) {
    Object.assign(this, { id, onChange, onSaved, byPosition: new Map(storedEdits(id)) });
    for (const edit of this.byPosition.values()) {
      if (edit.status === "saving") Object.assign(edit, { status: "failed", problem: "No answer came." });
    }
  }

  get(row) {
    return this.byPosition.get(row.position);
  }

  count(test = () => true) {
    return [...this.byPosition.values()].filter(test).length;
  }

  /** Keeps the edits in the tab's storage too, so that they outlast Back and a reload. */
  set(row, edit) {
    if (edit) this.byPosition.set(row.position, edit);
    else this.byPosition.delete(row.position);
    this.onChange(row.position);
    sessionStorage.setItem(storageKey(this.id), JSON.stringify([...this.byPosition]));
  }

  /** Takes what was typed. A conflict stays one until the reviewer settles it. */
  write(row, content, base = this.get(row)?.base ?? baseOf(row)) {
    const old = this.get(row);
    const wasSent = Boolean(old?.wasSent);
    if (old?.status === "conflict") this.set(row, { ...old, ...content });
    else if (!wasSent && same(content, contentOf(row))) this.set(row, null);
    else this.set(row, { ...content, base, wasSent, approved: false, status: "draft" });
  }

  /** Compares a row that the server has sent with its edit. */
  receive(row) {
    const edit = this.get(row);
    if (!edit) return;
    const hasArrived = row.translation === edit.text.trim() && edit.approved === (row.state === "approved");
    if (edit.status === "failed" && hasArrived && row.revision > edit.base.revision) this.set(row, null);
    else if (same(baseOf(row), { ...edit.base, revision: row.revision })) edit.base = baseOf(row);
  }

  /** Sends a row's edit, or its text as it is. It returns the saved row, unless nothing was saved. */
  async save(row, approved, force = false) {
    const old = this.get(row) ?? { ...contentOf(row), base: baseOf(row) };
    const content = trimmed(old);
    if (old.status === "conflict") return null;
    const keepsState = approved ? row.state === "approved" : old.status === "draft";
    if (keepsState && same(content, contentOf(row)) && !old.wasSent && !force) {
      this.set(row, null);
      return null;
    }
    const edit = { ...old, approved, force, status: "saving", wasSent: true };
    this.set(row, edit);
    try {
      const saved = await this.send(row, content, edit);
      const latest = this.get(row);
      this.onSaved(saved);
      this.set(row, latest === edit ? null : latest && { ...latest, base: baseOf(saved) });
      return saved;
    } catch ({ status, message, body = {} }) {
      const outcome = body.revision ? "conflict" : status >= 400 && status < 500 ? "refused" : "failed";
      const wasSent = outcome === "failed" || Boolean(old.wasSent);
      const facts = { status: outcome, wasSent, problem: message, canForce: body.can_force, theirs: body.revision };
      if (this.get(row) === edit) this.set(row, { ...edit, ...facts });
      return null;
    }
  }

  /** Sends an edit again, past the conflict or the refusal that it met. */
  insist(row) {
    const edit = this.get(row);
    const base = { ...edit.base, revision: edit.theirs ?? edit.base.revision };
    this.set(row, { ...edit, base, status: "draft" });
    return this.save(row, edit.approved, Boolean(edit.force || edit.canForce));
  }

  async send(row, { text, spans }, { approved, force, base }) {
    const body = { translation: text, spans: forServer(text, spans), approved, force };
    Object.assign(body, { revision: base.revision, editor, sequence: (sequence += 1) });
    const path = `documents/${this.id}/sentences/${row.position}`;
    return fromServer(await call(path, { method: "PUT", body, signal: AbortSignal.timeout(PATIENCE) }));
  }
}
