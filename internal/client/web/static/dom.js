// Building the page. Every string goes in as a text node, through safe().

// These are spelt with invisible characters: an emoji, and a letter before a joiner in a script that needs one.
const emoji = /[#*0-9]\ufe0f\u20e3|\p{ExtPict}[\ufe0e\ufe0f\p{EMod}]?(?:\u200d(?=\p{ExtPict}))?/u.source;
const scripts = "Arab Syrc Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Khmr Mymr".replace(/(\w+) ?/g, "\\p{sc=$1}");
const letter = `(?!\\p{DI})(?=[\\p{L}\\p{M}])[${scripts}]`;
const invisible = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/u.source;
const special = new RegExp(`(${emoji}|${letter}[\\u200c\\u200d](?=${letter}))|${invisible}`, "gu");

// safe writes out the characters that would be invisible or would reorder a line.
export const safe = (text) => String(text).replace(special, (c, kept) => kept ?? `\\u{${c.codePointAt(0).toString(16)}}`);

// line is for names, which must also stay on one line.
export const line = (text) => String(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

export const nodes = (children) =>
  children.flat(Infinity).filter((c) => c || c === 0).map((c) => (c instanceof Node ? c : new Text(safe(c))));

// el("td.muted", {title: "…"}, children…) makes an element. Empty children are left out.
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...nodes(children));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...nodes(children));

// keyed names a node among its siblings, so that patch can tell it again.
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

export const heading = (title, subtitle) => el("header", el("h1", title), el("p", subtitle));
export const card = (title, ...body) => el("section.card", el("h2", title), body);
export const empty = (...text) => el("p.empty", text);
export const badge = (text, tone = "") => el(`span.badge.${tone}`, text);
export const chips = (list) => el("span.chips", list.map((item) => el("code", line(item))));
export const failure = (error) => el("p.failure", error.message, error.next && el("span", error.next));

export const table = (headings, rows) =>
  el("div.scroll", el("table", el("thead", el("tr", headings.map((h) => el("th", h)))), el("tbody", rows)));

export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}

export function age(time) {
  const seconds = Math.max(0, (Date.now() - new Date(time)) / 1000);
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= n) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export function clock(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { hour12: false })
    : date.toLocaleDateString([], { month: "short", day: "numeric" });
}
