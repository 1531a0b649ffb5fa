// Buttons that act, and the message that says what came of it.

import { el, failure, fill } from "./dom.js";
import { changed } from "./store.js";

let toastTimer;
export function toast(content) {
  const node = document.getElementById("toast");
  fill(node, content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 6000);
}

// button runs act, and ignores further clicks meanwhile. It shows the text that act
// returns, if any, or the failure that it throws. Then the page asks the service again.
export function button(label, tone, act) {
  const onclick = async ({ currentTarget: node }) => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      const outcome = await act();
      if (outcome) toast(el("p", outcome));
    } catch (error) {
      toast(failure(error));
    }
    node.ariaBusy = null;
    changed("acted");
  };
  return el(`button.${tone}`, { onclick }, label);
}
