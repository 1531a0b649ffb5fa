// The page of all the viewer's projects.

import { activityCard } from "./activity.js";
import { el, failure, heading } from "./dom.js";
import { hostsCard } from "./hosts.js";
import { live } from "./live.js";
import { runsCard, sessionsCard } from "./sessions.js";
import { state } from "./store.js";

function figures() {
  const known = state.recent && !state.problem;
  const hosts = (...states) => states.reduce((sum, name) => sum + (state.recent?.states[name] ?? 0), 0);
  const figure = (n, noun, tone = "") => el(`div.figure.${known && n ? tone : ""}`, el("strong", known ? n : "?"), noun + (known && n === 1 ? "" : "s"));
  return el("div.figures",
    figure(state.projects.length, "project"),
    figure(state.sessions.length, "live session", "good"),
    figure(hosts("allowed", "downloads only", "unreachable"), "allowed host"),
    figure(hosts("refused"), "refused host", "bad"));
}

export function overview(signal) {
  const hosts = hostsCard();
  const draw = () => [state.recent?.failures?.map(failure), figures(), sessionsCard(), hosts(), runsCard(), activityCard()];
  return [heading("Overview", "What your agents are doing, as it happens."), live(el("div"), ["tick"], draw, signal)];
}
