// The connection that waits for the viewer's answer.

import { button } from "./button.js";
import { el, keyed } from "./dom.js";
import { readingTime } from "./steady.js";
import { call, state } from "./store.js";

export const myQuestions = () => state.questions.filter((question) => question.mine);

let shown = {}; // the question's id, and since when

export function questionCard() {
  const [q, ...waiting] = myQuestions();
  if (shown.id !== q?.id) shown = { id: q?.id, since: performance.now() };
  if (!q) return null;
  const dest = `${q.host.includes(":") ? `[${q.host}]` : q.host}:${q.port}`;
  const answer = (label, choice, tone, outcome) =>
    button(label, tone, async () => {
      if (performance.now() - shown.since < readingTime) throw { message: "that question has only just appeared", next: "Read it, and answer again." };
      await call("answer", { id: q.id, choice });
      return outcome;
    });
  return keyed(q.id, el("div.question",
    el("p", el("strong", q.draft ? `${q.project}+${q.draft}` : q.project), " wants to connect to"),
    el("code", dest),
    el("div",
      answer("Once", "once", "good", `Allowed ${dest} once.`),
      answer("Always", "always", "good", `Allowed ${dest} from now on.`),
      answer("No", "no", "bad", `Refused ${dest}.`),
      waiting.length > 0 && el("span.muted", `${waiting.length} more waiting`))));
}
