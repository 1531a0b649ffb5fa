// What the page knows, and how it learns it.

const maxConnections = 500;
const maxActivity = 200;

export const state = {
  viewer: null,
  projects: [],
  sessions: [],
  questions: [],
  connections: new Map(), // by project and destination, in the order first seen
  activity: [],
  problem: null,
};

// changes fires "change" with the name of the part of state that has changed.
export const changes = new EventTarget();
export const changed = (part) => changes.dispatchEvent(new CustomEvent("change", { detail: part }));

// takeToken moves the token out of the address bar, and so out of the history.
export function takeToken() {
  const token = location.hash.match(/^#token=(\w+)$/)?.[1];
  if (!token) return false;
  sessionStorage.token = token;
  history.replaceState(null, "", "/");
  return true;
}

async function post(name, args, signal) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sessionStorage.token}` },
    body: JSON.stringify(args),
    signal,
  }).catch(() => {
    throw { message: "the dashboard is not running", next: "Start it with: agentuser web" };
  });
  if (!response.ok) throw await response.json();
  return response;
}

// call asks /api/NAME. It throws {message, next}, which failure() draws.
export const call = async (name, args = {}, signal) => (await post(name, args, signal)).json();

export async function reload(part) {
  state[part] = await call(part);
  changed(part);
}

function take({ connection, activity, sessions, questions, failure }) {
  if (failure) throw failure;
  if (connection) {
    const key = `${connection.project} ${connection.dest}`;
    const earlier = state.connections.get(key);
    const count = connection.count + (earlier?.allowed === connection.allowed ? earlier.count : 0);
    state.connections.set(key, { ...connection, count });
    if (state.connections.size > maxConnections) state.connections.delete(state.connections.keys().next().value);
    changed("connections");
  }
  if (activity) {
    state.activity = [activity, ...state.activity].slice(0, maxActivity);
    changed("activity");
  }
  for (const [part, list] of Object.entries({ sessions, questions })) {
    if (!list) continue;
    state[part] = list;
    changed(part);
  }
}

async function readFeed() {
  await Promise.all([reload("viewer"), reload("projects")]);
  const reader = (await post("feed", {})).body.pipeThrough(new TextDecoderStream()).getReader();
  Object.assign(state, { connections: new Map(), activity: [], problem: null });
  changed("problem");
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw { message: "the connection to the dashboard was lost" };
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    lines.forEach((text) => take(JSON.parse(text)));
  }
}

// follow keeps state current for as long as the page is open.
export async function follow() {
  setInterval(() => {
    // Usage changes without any event, and a failure shows on the feed.
    if (!state.problem && !document.hidden) Promise.all([reload("sessions"), reload("projects")]).catch(() => {});
  }, 3000);
  for (;;) {
    state.problem = await readFeed().catch((error) => error);
    state.questions = [];
    changed("problem");
    changed("questions");
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}

export const manages = (name) => state.viewer?.root || state.projects.some((p) => p.name === name && p.owner === state.viewer?.name);
