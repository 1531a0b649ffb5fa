// The frame around the pages, and the choice among them.
//
// The address #PAGE/A/B calls the function PAGE(signal, A, B), which returns the
// page's nodes. A is always a project. The signal aborts when the viewer leaves the page.

import { audit } from "./audit.js";
import { clock, el, failure, fill, keyed } from "./dom.js";
import { draft } from "./draft.js";
import { live } from "./live.js";
import { overview } from "./overview.js";
import { project } from "./project.js";
import { myQuestions, questionCard } from "./questions.js";
import { run } from "./run.js";
import { release } from "./steady.js";
import { follow, onChange, state } from "./store.js";
import { shareToken, takeToken } from "./token.js";

const byId = (id) => document.getElementById(id);
const pages = new Map(Object.entries({ project, draft, run, audit }));

function route() {
  const [page, ...names] = location.hash.slice(1).split("/");
  return pages.has(page) ? [page, ...names] : [];
}

function navigation() {
  const [page, name] = route();
  const entry = (href, current, ...content) => keyed(href, el("a", { href, ariaCurrent: current ? "page" : null }, content));
  const running = (p) => !state.problem && state.sessions.filter((s) => s.project === p.name).length;
  return [
    entry("#", !page, "Overview"),
    state.viewer?.root && entry("#audit", page === "audit", "Audit"),
    keyed("projects", el("h2", "Projects")),
    state.projects.map((p) => entry(`#project/${p.name}`, name === p.name, el("span", p.name), running(p) > 0 && el("span.count", running(p)))),
  ];
}

const problem = () => state.problem && [
  failure(state.problem),
  state.heard && el("p.muted", `The service last answered at ${clock(state.heard)}. What is shown may have changed since.`),
];

// isLost reports whether the page is about a project that the viewer does not have, or has no longer.
function isLost() {
  const [, name] = route();
  return Boolean(name && state.heard) && !state.projects.some((p) => p.name === name);
}

let visit = new AbortController();
let showsLost = false;

function mount() {
  visit.abort();
  visit = new AbortController();
  release();
  const [page, ...names] = route();
  showsLost = isLost();
  fill(byId("page"), showsLost
    ? failure({ message: `you are not a member of a project called ${names[0]}`, next: "Its owner can share it with you: agentuser share" })
    : (pages.get(page) ?? overview)(visit.signal, ...names));
  live(byId("nav"), ["tick"], navigation, visit.signal);
}

function navigate() {
  if (takeToken()) return location.reload();
  follow(route()[1]);
  mount();
  scrollTo(0, 0);
}

onChange(["tick"], () => {
  const waiting = myQuestions().length;
  document.title = waiting ? `(${waiting}) agentuser` : "agentuser";
  byId("link").classList.toggle("good", Boolean(state.heard) && !state.problem);
  if (state.viewer) fill(byId("viewer"), `${state.viewer.name}@${state.viewer.machine}`);
  if (showsLost !== isLost()) mount();
});

takeToken();
await shareToken(() => !state.problem?.silent && state.problem?.status !== 401);
live(byId("problem"), ["problem"], problem);
live(byId("questions"), ["questions"], questionCard);
addEventListener("hashchange", navigate);
navigate();
