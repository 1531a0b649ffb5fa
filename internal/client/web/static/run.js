// The page of a run.

import { el, heading } from "./dom.js";

export function run(_, project, id) {
  return heading([el("a", { href: `#project/${project}` }, project), ` / ${id}`], ["See what it did with ", el("code", `agentuser report ${id}`)]);
}
