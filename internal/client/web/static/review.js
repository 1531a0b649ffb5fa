// A diff with the owner's buttons. An action names the digest of the diff that is on the page, and the
// service does nothing if that is out of date. So a newer diff never takes the place of the one that is
// being read: the page says that there is one, and waits for the viewer to ask for it.

import { changes as drawChanges } from "./changes.js";
import { age, el, empty, failure, fill } from "./dom.js";
import { ask, toneOf } from "./offer.js";
import { call, changed, changes, manages, state } from "./store.js";

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// The comparisons that are under way. An action waits for them, as the service would refuse it meanwhile.
const comparing = new Set();

function compare(source, subject, signal) {
  const answer = call(`review/${source}`, subject, signal).then((view) => ({ view }), (error) => ({ error }));
  comparing.add(answer);
  return answer.finally(() => comparing.delete(answer));
}

// sessionsIn changes whenever a session of the project starts or ends.
export const sessionsIn = (project) =>
  JSON.stringify([state.sessions.filter((s) => s.project === project).map((s) => s.id), state.recent?.runs?.[0]?.id]);

// newsBetween names the files that one view has, and an earlier one had not in that form.
function newsBetween(earlier, later) {
  const known = new Set(earlier.files.map((file) => JSON.stringify(file)));
  return new Set(later.files.filter((file) => !known.has(JSON.stringify(file))).map((file) => file.name));
}

class Review {
  view; // on the page
  newer; // than that
  news = new Set();
  checked; // when the service last said what is true
  asked = 0; // counts the questions, as only the last one's answer counts
  loading = false;
  busy = false; // with an action
  ended = false; // the draft is gone

  stamp = el("span.muted");
  buttons = el("span.buttons");
  totals = el("p.totals", "Loading…");
  remark = el("div");
  outcome = el("div.outcome", { role: "status", tabIndex: -1 });
  notice = el("div.notice", { role: "status" });
  diff = el("div");

  constructor(signal, options) {
    Object.assign(this, options, { signal });
    const again = el("button.plain", { onclick: () => this.load() }, "Look again");
    this.bar = el("section.card.bar", el("div", el("h2", this.title), this.totals, el("p", this.stamp, again)), this.buttons, this.remark);
    this.node = el("div.review", this.outcome, this.notice, this.bar, this.diff);

    // There is no timer, because a comparison holds the draft and would make a discard fail.
    this.sessions = sessionsIn(this.subject.project);
    addEventListener("focus", () => this.load(), { signal });
    changes.addEventListener("change", ({ detail }) => {
      if (detail === "reviewed" || (detail === "problem" && !state.problem)) this.load();
      this.tick();
    }, { signal });
    this.load();
  }

  tick() {
    const sessions = sessionsIn(this.subject.project);
    if (sessions !== this.sessions && !this.busy && !this.loading) {
      this.sessions = sessions;
      this.load();
    }
    const isOpen = state.sessions.some((s) => s.project === this.subject.project && (s.draft ?? "") === (this.subject.draft ?? ""));
    fill(this.remark, isOpen && el("p.note", "A session is open on these files, so they may still change."));
    fill(this.stamp, this.checked && `Checked ${age(this.checked)} ago. `);
    this.buttons.hidden = !manages(this.subject.project);
    for (const button of this.buttons.children) button.disabled = this.busy || Boolean(this.newer);
  }

  // load asks for the diff. With replace, the viewer expects another one.
  async load(replace = false) {
    if (this.ended || (this.busy && !replace)) return;
    const mine = ++this.asked;
    this.loading = true;
    const answer = await compare(this.source, this.subject, this.signal);
    if (mine !== this.asked || this.signal.aborted) return;
    this.loading = false;
    if (answer.error) this.fail(answer.error, replace);
    else this.take(answer.view, replace);
    this.tick();
  }

  fail(error, replace) {
    fill(this.notice, failure(error));
    if (this.view && !replace) return;
    this.view = this.newer = this.checked = undefined;
    [this.totals, this.buttons, this.diff].forEach((node) => fill(node));
  }

  take(view, replace) {
    this.checked = Date.now();
    if (!this.view || replace) return this.show(view);
    this.newer = same(view, this.view) ? undefined : view;
    const update = el("button.bad", { onclick: () => (this.show(this.newer), this.tick()) }, "Show the new state");
    fill(this.notice, this.newer && el("p.failure", "This has changed since it was shown. ", update));
  }

  show(view) {
    if (this.view) this.news = new Set([...newsBetween(this.view, view), ...view.files.map((file) => file.name).filter((name) => this.news.has(name))]);
    [this.view, this.newer] = [view, undefined];
    fill(this.notice);
    fill(this.totals, view.totals || this.nothing);
    fill(this.buttons, view.offers.map((offer) => el(`button.${toneOf(offer)}`, { onclick: () => this.act(offer, view) }, offer.label)));
    fill(this.diff, drawChanges(view, this.news));
  }

  async act(offer, view) {
    if (offer.refusal) return fill(this.outcome, failure(offer.refusal));
    const choices = await ask(offer, view, this.news);
    if (!choices) return;
    [this.busy, this.loading] = [true, false];
    this.asked++;
    this.tick();
    fill(this.outcome, empty("Working…"));
    this.outcome.focus(); // the button that had it is now disabled
    await Promise.all(comparing);
    const order = { ...this.subject, action: offer.action, shown: view.digest, choices };
    const result = await call("review/act", order).catch((failure) => ({ lines: [], failure }));
    fill(this.outcome,
      result.lines.length > 0 && el("section.card.notes", result.lines.map((text) => el("p", text))),
      result.failure && failure(result.failure));
    this.ended = offer.action === "discard" && !result.failure;
    if (this.ended) return fill(this.node, this.outcome);
    if (!result.failure) [this.view, this.news] = [undefined, new Set()];
    await this.load(true);
    changed("reviewed"); // for the other parts of the page
    this.busy = false;
    this.tick();
  }
}

// review returns a node that shows the diff of subject from /api/review/SOURCE, under title.
// nothing is the text for an empty one.
export const review = (signal, { source, subject, title, nothing }) => new Review(signal, { source, subject, title, nothing }).node;
