// A question that must be answered before anything else on the page can be used.

import { el } from "./dom.js";

// confirm shows title and body, and resolves to whether the viewer chose the button called action.
export function confirm({ title, body, action, tone = "bad" }) {
  const choice = (label, value, tone = "") => el(`button.${tone}`, { onclick: () => dialog.close(value), autofocus: !value }, label);
  const dialog = el("dialog", { ariaLabel: title },
    el("h2", title),
    el("div.body", body),
    el("div.choices", choice("Cancel", ""), choice(action, "yes", tone)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
