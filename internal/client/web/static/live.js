// Parts of a page that stay current. Each ends when its signal aborts.

import { age, el, empty, failure } from "./dom.js";
import { patch } from "./patch.js";
import { steadily } from "./steady.js";
import { onChange, state } from "./store.js";

const noticeable = 8000; // ms after which an answer shows its age

// live keeps node filled with what draw returns, whenever one of the parts of state changes.
export function live(node, parts, draw, signal) {
  onChange(parts, () => steadily(() => patch(node, draw())), signal);
  patch(node, draw());
  return node;
}

// polled returns a node that shows draw(await load()). It loads again every so many
// milliseconds, after each button's action, when the service is back, and whenever
// the value of hint changes. While the service is away, it keeps the last answer.
export function polled(signal, load, draw, every = 3000, hint = () => {}) {
  const content = el("div", empty("Loading…"));
  const stamp = el("p.age");
  let loaded; // when the answer that is shown came
  let due = 0;
  let busy = false;
  let hinted = hint();

  async function refresh() {
    [busy, due] = [true, Infinity];
    const started = Date.now();
    let drawn;
    try {
      drawn = draw(await load());
      loaded = Date.now();
    } catch (error) {
      if (!state.problem) [drawn, loaded] = [failure(error), undefined];
      else if (!loaded) drawn = el("div.card", el("p.note", "This cannot be shown until the service answers."));
    }
    busy = false;
    if (signal.aborted) return;
    if (drawn !== undefined) steadily(() => patch(content, drawn));
    // A slow answer is asked for seldom, so that it does not keep the service busy.
    due = Math.min(due, Date.now() + Math.max(every, 5 * (Date.now() - started)));
    tick();
  }

  function tick() {
    if (hinted !== hint()) [hinted, due] = [hint(), 0];
    if (!busy && Date.now() >= due && !document.hidden && !state.problem) refresh();
    const isOld = loaded && (state.problem || Date.now() - loaded > noticeable);
    patch(stamp, isOld && `Checked ${age(loaded)} ago`);
  }

  onChange(["acted", "problem"], () => ((due = 0), tick()), signal);
  onChange(["tick"], tick, signal);
  refresh();
  return el("div", content, stamp);
}
