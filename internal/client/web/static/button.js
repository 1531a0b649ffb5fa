// Buttons that act, and the message that says what came of it.

import { el, failure, fill } from "./dom.js";
import { hasJustArrived } from "./steady.js";
import { changed } from "./store.js";

const toastTime = 6000;
let toastTimer;

// toast shows a message for a moment. One with a failure or a warning stays until it is dismissed.
export function toast(content) {
  const node = document.getElementById("toast");
  const dismiss = () => fill(node);
  fill(node, content);
  clearTimeout(toastTimer);
  if (node.querySelector(".failure, .warning")) node.append(el("button", { onclick: dismiss }, "Dismiss"));
  else toastTimer = setTimeout(dismiss, toastTime);
}

// button runs act, and ignores further clicks meanwhile. It shows the text or the nodes that
// act returns, if any, or the failure that it throws. Then the page asks the service again.
export function button(label, tone, act) {
  const onclick = async ({ currentTarget: node, detail: clicks }) => {
    if (node.ariaBusy) return;
    if (clicks > 0 && hasJustArrived(node)) { // a key goes to the focus, wherever that has moved
      return toast(failure({ message: "that button has only just taken another's place", next: "Look at it, and press it again." }));
    }
    node.ariaBusy = "true"; // a disabled button would lose the focus
    try {
      const outcome = await act();
      if (outcome) toast(typeof outcome === "string" ? el("p", outcome) : outcome);
    } catch (error) {
      toast(failure(error));
    }
    node.ariaBusy = null;
    changed("acted");
  };
  return el(`button.${tone}`, { onclick }, label);
}
