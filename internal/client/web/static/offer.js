// The question that an action asks about the diff on the page.

import { isUnread } from "./changes.js";
import { confirm } from "./confirm.js";
import { el, plural } from "./dom.js";

const named = 5; // files in a warning

function warning(text, names) {
  const more = names.length - named;
  return names.length > 0 && el("p.failure", text, el("span", names.slice(0, named).join(", "), more > 0 && `, and ${more} more`));
}

function list({ heading, items, choice, question }) {
  return [
    el("p", heading),
    items && el("ul", items.map((item) => el("li", el("code", item)))),
    choice && el("label", el("input", { type: "checkbox", name: choice }), question),
  ];
}

// ask resolves to the names of the boxes that the viewer has ticked, or to null if they say no.
export async function ask(offer, view, news) {
  const body = el("div",
    warning("These have changed since you first looked:", [...news]),
    warning("The page does not show all of:", view.files.filter(isUnread).map((file) => file.name)),
    view.unlisted > 0 && el("p.failure", `This includes ${plural(view.unlisted, "change")} that the page does not list.`),
    offer.lists.map(list));
  const agreed = await confirm({ title: offer.question, body, action: offer.label, tone: toneOf(offer) });
  return agreed ? [...body.querySelectorAll("input:checked")].map((box) => box.name) : null;
}

export const toneOf = (offer) => (["apply", "accept"].includes(offer.action) ? "good" : "bad");
