// Changing the page in place, so that focus, a selection and the pointer's target last.

import { nodes } from "./dom.js";

const keyOf = (node) => node.dataset?.key;

// A row that is in use stays, marked as left, until the viewer has moved on.
// Otherwise the next row's button would take its place.
const isInUse = (node) => node.matches?.("tr:has(button):is(:hover, :has(:focus-visible))");

// patch is like fill, but updates a keyed child in place, with all that is inside it.
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(children), false);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

function patchChildren(parent, fresh, inKeyed) {
  const old = [...parent.childNodes];
  const byKey = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = inKeyed ? old.filter((node) => !keyOf(node)) : [];
  const wanted = fresh.map((node) => {
    const earlier = keyOf(node) ? byKey.get(keyOf(node)) : unkeyed.shift();
    return earlier?.nodeName === node.nodeName ? update(earlier, node) : node;
  });
  const kept = new Set(wanted);
  old.forEach((node, i) => {
    if (kept.has(node)) return;
    if (!keyOf(node) || !isInUse(node)) return node.remove();
    node.classList.add("left");
    wanted.splice(i, 0, node);
  });
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (node === fresh) return node;
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "aria-busy") node.removeAttribute(name); // that one is a running action's
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = fresh.onclick;
  patchChildren(node, [...fresh.childNodes], true);
  return node;
}
