// The frame around the pages, and the choice among them.
//
// The address #PAGE/A/B calls the function PAGE(signal, A, B), which returns the
// page's nodes. The signal aborts when the viewer leaves the page.

import { el, failure, fill } from "./dom.js";
import { draft } from "./draft.js";
import { live, questions } from "./live.js";
import { audit, overview, project } from "./pages.js";
import { run } from "./run.js";
import { changes, follow, state, takeToken } from "./store.js";

const byId = (id) => document.getElementById(id);
const pages = new Map(Object.entries({ project, draft, run, audit }));
const route = () => location.hash.slice(1).split("/");

function navigation() {
  const [page, name] = route();
  const entry = (href, current, ...content) => el("a", { href, ariaCurrent: current ? "page" : null }, content);
  const running = (p) => state.sessions.filter((s) => s.project === p.name).length;
  return [
    entry("#", !pages.has(page), "Overview"),
    state.viewer?.root && entry("#audit", page === "audit", "Audit"),
    el("h2", "Projects"),
    state.projects.map((p) => entry(`#project/${p.name}`, name === p.name, el("span", p.name), running(p) > 0 && el("span.count", running(p)))),
  ];
}

let visit = new AbortController();
function show() {
  if (takeToken()) return location.reload();
  visit.abort();
  visit = new AbortController();
  const [page, ...names] = route();
  fill(byId("page"), (pages.get(page) ?? overview)(visit.signal, ...names));
  live(byId("nav"), ["projects", "sessions", "viewer"], navigation, visit.signal);
}

changes.addEventListener("change", () => {
  const waiting = state.questions.filter((q) => q.mine).length;
  document.title = waiting ? `(${waiting}) agentuser` : "agentuser";
  byId("link").classList.toggle("good", Boolean(state.viewer) && !state.problem);
  if (state.viewer) fill(byId("viewer"), `${state.viewer.name}@${state.viewer.machine}`);
});

takeToken();
live(byId("problem"), ["problem"], () => state.problem && failure(state.problem));
live(byId("questions"), ["questions"], questions);
addEventListener("hashchange", show);
show();
follow();
