// The page of a draft.

import { el, heading } from "./dom.js";
import { review } from "./review.js";

export const draftReview = (signal, project, draft) =>
  review(signal, { source: "draft", subject: { project, draft }, title: `The draft ${draft}`, nothing: "No file differs from the project's, apart from any named below." });

export const draft = (signal, project, name) => [
  heading([el("a", { href: `#project/${project}` }, project), ` + ${name}`], "Nothing here reaches the project until its owner applies it."),
  draftReview(signal, project, name),
];
