// What the live lists have in common.

import { card, el, empty, keyed, table } from "./dom.js";
import { state } from "./store.js";

export const projectLink = (name, draft) => el("a", { href: `#project/${name}` }, draft ? `${name}+${draft}` : name);

// projectCell is left out on a project's own page.
export const projectCell = (project, item) => !project && el("td", projectLink(item.project));

// listCard is a card with a table. rows is null until the service has given them. An empty
// list is a row too, so that the table, and a row under the pointer, stay when the last one goes.
export function listCard(title, headings, rows, none, ...after) {
  const missing = state.problem ? "Unknown until the service answers." : "Loading…";
  const columns = headings.filter((heading) => heading !== false);
  const note = keyed("none", el("tr.none", el("td", { colSpan: columns.length }, empty(rows && !state.problem ? none : missing))));
  return keyed(title, card(title, table(columns, rows?.length ? rows : note), after));
}
