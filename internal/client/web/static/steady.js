// Keeping a click on the button that it was meant for. An agent decides when the
// lists change, so it must not be able to slide another host under the pointer.

export const readingTime = 400; // ms in which a click was surely meant for what was there before

const main = document.querySelector("main");
const arrivals = new WeakMap(); // when each button took another's place
let room = 0; // px above the page, where scrolling alone could not hold it

// steadily runs change, and keeps what is under the pointer where it is.
export function steadily(change) {
  const anchor = [...main.querySelectorAll(":is(tr, a, button, summary):hover")].at(-1);
  const top = anchor?.getBoundingClientRect().top;
  const before = visibleButtons();
  change();
  if (anchor?.isConnected) shift(anchor.getBoundingClientRect().top - top);
  for (const now of visibleButtons()) {
    const displaces = (was) => (was.node !== now.node || was.label !== now.label) && overlap(was.box, now.box);
    if (before.some(displaces)) arrivals.set(now.node, performance.now());
  }
}

// hasJustArrived covers what steadily cannot hold: a finger, or a pointer that is still on its way.
export const hasJustArrived = (button) => performance.now() - arrivals.get(button) < readingTime;

// release gives back the room that holding the page has taken.
export function release() {
  room = 0;
  main.style.marginTop = main.style.minHeight = "";
}

// shift moves the page up by so many pixels, or down if they are negative.
function shift(pixels) {
  if (Math.abs(pixels) < 0.5) return;
  const target = scrollY - room + pixels;
  room = Math.max(0, -target);
  main.style.marginTop = `${room}px`;
  main.style.minHeight = `${Math.max(0, target) + innerHeight}px`;
  scrollTo(scrollX, Math.max(0, target));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

const visibleButtons = () =>
  [...document.querySelectorAll("button")]
    .map((node) => ({ node, label: node.textContent, box: node.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > 0 && box.top < innerHeight);

main.addEventListener("mouseleave", release);
