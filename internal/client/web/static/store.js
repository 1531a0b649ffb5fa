// What the service has last said. Nothing else changes it: a click only makes the page ask again.

import { token } from "./token.js";

const interval = 1000; // ms between two questions
const patience = 20_000; // ms for an answer

export const state = {
  viewer: null,
  projects: [],
  sessions: [],
  questions: [],
  recent: null, // the hosts, activity and runs of the page's project, or of all
  heard: null, // when the service last answered
  problem: null, // why it has not answered since
};

// changes fires "change" with the name of the part of state that has changed. It also
// fires with "tick" after each question, and with "acted" after a button's action.
export const changes = new EventTarget();
export const changed = (part) => changes.dispatchEvent(new CustomEvent("change", { detail: part }));
export const onChange = (parts, listener, signal) =>
  changes.addEventListener("change", (event) => parts.includes(event.detail) && listener(), { signal });

// call asks /api/NAME. It throws {message, next}, which failure() draws.
export async function call(name, args = {}, signal) {
  const silent = () => {
    throw { message: "the dashboard does not answer", next: "If it has ended, start it again with: agentuser web", silent: true };
  };
  const headers = { Authorization: `Bearer ${token()}` };
  const response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(args), signal }).catch(silent);
  const answer = await response.json().catch(silent);
  if (!response.ok) throw { ...answer, status: response.status };
  return answer;
}

function set(parts) {
  const differing = Object.keys(parts).filter((part) => JSON.stringify(state[part]) !== JSON.stringify(parts[part]));
  Object.assign(state, parts);
  differing.forEach(changed);
  changed("tick");
}

let project = "";
let asking = new AbortController();
let timer;

// ask gives up any earlier question, whose answer could be older than its own.
async function ask() {
  clearTimeout(timer);
  asking.abort();
  const mine = (asking = new AbortController());
  const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(patience)]);
  let news;
  try {
    if (!state.viewer) set({ viewer: await call("viewer", {}, signal) });
    const { projects, sessions, questions, ...recent } = await call("now", { project }, signal);
    news = { projects: projects ?? [], sessions, questions, recent, heard: Date.now(), problem: null };
  } catch (problem) {
    news = { questions: [], problem };
  }
  if (mine.signal.aborted) return;
  timer = setTimeout(ask, interval);
  set(news);
}

// follow keeps state current from now on, for one project or for all.
export function follow(name = "") {
  if (name !== project) state.recent = null;
  project = name;
  ask();
}

onChange(["acted"], ask);

export const manages = (name) => state.viewer?.root || state.projects.some((p) => p.name === name && p.owner === state.viewer?.name);
