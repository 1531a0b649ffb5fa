// The parts of the page that follow the feed.

import { button } from "./button.js";
import { age, badge, card, clock, el, empty, failure, fill, line, plural, size, table } from "./dom.js";
import { call, changed, changes, manages, state } from "./store.js";

const shown = 50;
const readingTime = 400; // ms in which a click was surely meant for something else

// live keeps node filled with what draw returns, until signal aborts. It holds
// still while the pointer is on a row, so that an agent cannot slide another
// host under a button that is about to be pressed.
export function live(node, parts, draw, signal) {
  let timer = 0;
  const redraw = () => {
    timer = 0;
    if (signal?.aborted) return;
    if (node.querySelector(":is(tbody tr, .question):hover button:enabled, button:focus-visible:enabled")) return schedule();
    const fresh = node.cloneNode();
    fill(fresh, draw());
    if (!fresh.isEqualNode(node)) fill(node, [...fresh.childNodes]);
  };
  const schedule = () => (timer ||= setTimeout(redraw, 100));
  changes.addEventListener("change", (event) => parts.includes(event.detail) && schedule(), { signal });
  fill(node, draw());
  return node;
}

// polled returns a node that shows draw(await load()). It loads again every so many
// milliseconds, after each button's action, and when the service is back. If that
// fails, the node keeps the last answer and says how old it is.
export function polled(signal, load, draw, every = 3000) {
  const node = el("div", empty("Loading…"));
  let timer;
  const refresh = async () => {
    const content = await load().then(draw).catch(failure);
    if (signal.aborted) return;
    fill(node, content);
    clearTimeout(timer);
    if (every < Infinity) timer = setTimeout(refresh, every);
  };
  changes.addEventListener("change", (event) => event.detail === "acted" && refresh(), { signal });
  refresh();
  return node;
}

const within = (project, list) => list.filter((item) => !project || item.project === project);
const projectLink = (name, draft) => el("a", { href: `#project/${name}` }, draft ? `${name}+${draft}` : name);

export function sessionsCard(project) {
  const sessions = within(project, state.sessions);
  const row = (s) =>
    el("tr", { title: `Session ${s.id}` },
      el("td", badge(s.state, s.state === "running" ? "good" : "")),
      el("td", projectLink(s.project, s.draft)),
      el("td.wide", el("code", line(s.command))),
      el("td", s.human),
      el("td.muted", age(s.started)),
      el("td.muted", s.usage && `${size(s.usage.memory)}, ${plural(s.usage.processes, "task")}`),
      el("td.actions", button("Stop", "bad", async () => (await call("stop", s.id), `Stopped ${s.id}.`))));
  return card("Sessions", sessions.length
    ? table(["State", "Project", "Command", "Person", "Age", "Project's use", ""], sessions.map(row))
    : empty("Nothing is running. Start an agent with ", el("code", `ssh agent-${project ?? "NAME"}@localhost claude`)));
}

function turnButton(c) {
  const [label, op, done] = c.allowed ? ["Refuse", "revoke", "revoked"] : ["Allow", "allow", "allowed"];
  if (c.turned) return el("span.muted", `now ${done}`);
  return c.rule && manages(c.project) && button(label, c.allowed ? "bad" : "good", async () => {
    await call(op, { project: c.project, hosts: [c.rule] });
    Object.assign(state.connections.get(`${c.project} ${c.dest}`) ?? {}, { turned: true });
    changed("connections");
    changed("policy");
    return `${c.rule} is now ${done} for ${c.project}.`;
  });
}

export function connectionsCard(project) {
  const connections = within(project, [...state.connections.values()]).reverse().slice(0, shown);
  const row = (c) =>
    el("tr",
      el("td", c.allowed ? badge("allowed", "good") : badge("refused", "bad")),
      !project && el("td", projectLink(c.project)),
      el("td.wide", el("code", c.dest), el("span.why", c.why, c.rule && !c.dest.startsWith(c.rule) && `; the rule is ${c.rule}`)),
      el("td.muted", `${c.count}×`),
      el("td.muted", clock(c.time)),
      el("td.actions", turnButton(c)));
  return card("Connections", connections.length
    ? table(["Verdict", ...(project ? [] : ["Project"]), "Destination", "Times", "Last", ""], connections.map(row))
    : empty("No agent has tried to connect anywhere lately."));
}

export function activityCard(project) {
  const entries = within(project, state.activity).filter((a) => a.kind !== "login").slice(0, 12);
  const row = (a) =>
    el("tr",
      el("td.muted", clock(a.time)),
      el("td", badge(a.kind, ["guard", "limit"].includes(a.kind) ? "warn" : "")),
      !project && el("td", a.project && projectLink(a.project)),
      el("td", a.human),
      el("td.wide", a.summary));
  return card("Recent activity", entries.length
    ? table(["When", "Kind", ...(project ? [] : ["Project"]), "Person", "What"], entries.map(row))
    : empty("Nothing has happened yet."));
}

export function questions() {
  const drawn = performance.now();
  const answer = (q, label, choice, tone) =>
    button(label, tone, async () => {
      if (performance.now() - drawn < readingTime) throw { message: "that question has only just appeared", next: "Read it, and answer again." };
      await call("answer", { id: q.id, choice });
      return `${q.host}: ${label.toLowerCase()}.`;
    });
  const [q, ...waiting] = state.questions.filter((question) => question.mine);
  return q && el("div.question", { id: `question-${q.id}` },
    el("p", el("strong", q.draft ? `${q.project}+${q.draft}` : q.project), " wants to connect to"),
    el("code", `${q.host.includes(":") ? `[${q.host}]` : q.host}:${q.port}`),
    el("div", answer(q, "Once", "once", "good"), answer(q, "Always", "always", "good"), answer(q, "No", "no", "bad"),
      waiting.length > 0 && el("span.muted", `${waiting.length} more waiting`)));
}
